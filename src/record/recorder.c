#include "record/recorder.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "base/time.h"
#include "kernel/live/files.h"
#include "kernel/watch/watcher.h"
#include "record/interpreters/holder.h"
#include "record/processes/watcher.h"
#include "record/sources/stacks.h"
#include "record/threads/kernel_stack.h"

/* With a destination that is behind, samples are dropped first, and only much later do changes wait. */
#define SAMPLES_BACKLOG_LIMIT ((size_t)8 << 20)
#define CHANGES_BACKLOG_LIMIT ((size_t)16 << 20)
#define FINISH_STEP_US 500
#define RESTING_SAMPLE_RATE 64000
#define NOTE_SIZE 200

/* The header of the program that this is linked into. */
extern const Elf32_Ehdr __ehdr_start; /* NOLINT: the linker's name */

struct recorder {
	struct recorder_options options;
	struct destination destination;
	struct live_procfs procfs;
	struct outbox *outbox;
	struct kernel_watcher *kernel;
	struct watcher *watcher;
	struct sampler *sampler; /* passes from each capture of a series to the next */
	struct sampler_facts sampling;
	struct stack_completer completer;
	struct intern_table unread_interpreters; /* the notes about them */
	struct kernel_addresses kernel_addresses;
	uint64_t start_ns;
	uint64_t set_up_ns;
	uint64_t sent_ns;   /* every sample and change up to then has been sent, and no later sample */
	uint64_t urgent_ns; /* when the watcher last had news that should not wait */
	uint64_t end_ns;
	uint64_t dropped_samples;
	struct throttling_totals throttling;
	uint64_t full_sample_rate; /* with every CPU busy; zero if it has no bound */
	uint64_t command_cpu_ns;
	uint64_t split_asked_ns; /* when the waits were to be split, for the hand-over */
	bool has_predecessor;
	bool has_lost_waits;
	bool was_refused_stacks;
	bool is_finishing;
};

static struct symv_error *create_sampler(struct recorder *recorder, uint16_t machine)
{
	const struct recorder_options *options = &recorder->options;
	struct sampler_options sampling = {
		.request = options->sampling,
		.target = &options->target,
		.procfs = &recorder->procfs,
		.register_mask = options->stack_bytes ? unwind_register_mask(machine) : 0,
		.stack_bytes = options->stack_bytes,
	};
	TRY(sampler_create(&sampling, &recorder->sampler));
	recorder->sampling = *sampler_facts(recorder->sampler);
	return NULL;
}

/* Samples of user space alone have no use for it. */
static bool takes_kernel(const struct recorder *recorder)
{
	return !recorder->sampling.lacks_kernel || recorder->options.copy_kernel_code;
}

static struct symv_error *create_outbox(struct recorder *recorder, uint16_t machine)
{
	const struct recorder_options *options = &recorder->options;
	struct live_kernel_identity kernel;
	live_kernel_identify(&kernel);
	char hostname[256] = "";
	gethostname(hostname, sizeof(hostname) - 1);
	auto_array struct cpu_list cpus = { 0 };
	TRY(perf_list_cpus("possible", &cpus));
	recorder->full_sample_rate = (uint64_t)recorder->sampling.frequency * cpus.count;
	recorder->start_ns = monotonic_ns();
	struct recording recording = {
		.format = RECORDING_CAPTURE,
		.hostname = hostname,
		.kernel_release = kernel.release,
		.boot_id = kernel.boot_id,
		.kernel_build_id = live_build_id_span(&kernel.build_id),
		.elf_machine = machine,
		.cpu_count = (uint32_t)cpus.count,
		.clock = CLOCK_KIND_MONOTONIC,
		.start_ns = recorder->start_ns,
		.start_date_s = (uint64_t)time(NULL),
		.command = options->command,
		.is_snapshot = options->is_snapshot,
		.all_processes = options->target.kind == TARGET_MACHINE,
		.has_kernel_maps = takes_kernel(recorder),
		.sample_types = recorder->sampling.types,
		.sample_type_count = recorder->sampling.type_count,
	};
	TRY(destination_create(&recorder->destination));
	return outbox_create(&recording, &recorder->destination, &recorder->outbox);
}

static struct symv_error *add_note(struct recorder *recorder, const char *note)
{
	return event_emit(outbox_sink(recorder->outbox), &(struct event){ EVENT_NOTE, .note = note });
}

/* Elsewhere, pid 0 also stands for every task outside the namespace. */
static struct symv_error *name_idle_task(struct recorder *recorder)
{
	if (!live_is_in_first_pid_namespace())
		return NULL;
	return event_emit(outbox_sink(recorder->outbox), &(struct event){ EVENT_THREAD, .comm = "swapper" });
}

static struct symv_error *start_sampling(struct recorder *recorder)
{
	const struct sampler_facts *facts = &recorder->sampling;
	if (facts->lacks_kernel)
		TRY(add_note(recorder,
			     "only user space was sampled; for the kernel, run as root or with CAP_PERFMON and "
			     "CAP_SYSLOG, or set kernel.perf_event_paranoid to 1"));
	if (facts->lacks_wakers)
		TRY(add_note(recorder, "waits have no wakers, and only long ones are sure to have a state and a stack, "
				       "since the scheduler's tracepoints cannot be read; run as root"));
	if (facts->frequency_limit) {
		char note[NOTE_SIZE];
		snprintf(note, sizeof(note),
			 "sampled at %u Hz, which is the limit in kernel.perf_event_max_sample_rate",
			 facts->frequency_limit);
		TRY(add_note(recorder, note));
	}
	if (recorder->options.target.kind == TARGET_MACHINE)
		TRY(name_idle_task(recorder));
	return recorder->sampler ? sampler_start(recorder->sampler) : NULL;
}

/* Before anything is done to an earlier capture. */
static struct symv_error *check_targets(const struct recorder *recorder)
{
	const struct record_target *target = &recorder->options.target;
	for (size_t i = 0; target->kind == TARGET_PIDS && i < target->pid_count; i++) {
		if (target->pids[i] == (uint32_t)getpid() && !recorder->options.is_snapshot)
			return error_new(SYMV_ERROR_INVALID, "process %u is the recorder itself", target->pids[i]);
		auto_close int process = live_process_open(&recorder->procfs, target->pids[i]);
		auto_close int maps = process < 0 ? -1 : openat(process, "maps", O_RDONLY | O_CLOEXEC);
		if (maps < 0)
			return live_process_error(process < 0 ? -process : errno, target->pids[i]);
	}
	return NULL;
}

static struct symv_error *set_up(struct recorder *recorder, struct recorder *predecessor)
{
	const struct recorder_options *options = &recorder->options;
	uint16_t machine = __ehdr_start.e_machine;
	TRY(live_procfs_probe(&recorder->procfs));
	recorder->has_predecessor = predecessor != NULL;
	if (predecessor)
		recorder->sampling = predecessor->sampling;
	else
		TRY(check_targets(recorder));
	if (options->has_samples)
		TRY(unwinder_create(machine, &recorder->completer.unwinder));
	if (options->has_samples && !predecessor)
		TRY(create_sampler(recorder, machine));
	recorder->completer.depth_limit = recorder->sampling.depth_limit;
	TRY(create_outbox(recorder, machine));

	struct event_sink *sink = outbox_sink(recorder->outbox);
	struct kernel_watch_options kernel = { options->copy_kernel_code };
	if (!options->is_snapshot && takes_kernel(recorder))
		TRY(kernel_watcher_start(&kernel, sink, &recorder->kernel));
	struct watcher_options watching = {
		.target = options->target,
		.files = { sink, recorder->outbox, options->thin, .with_unwind_tables = options->has_samples },
		.is_snapshot = options->is_snapshot,
		.predecessor = predecessor ? predecessor->watcher : NULL,
	};
	TRY(watcher_start(&watching, &recorder->watcher));
	if (options->is_snapshot)
		TRY(kernel_snapshot_emit(&kernel, sink));
	recorder->set_up_ns = monotonic_ns();
	return options->has_samples ? start_sampling(recorder) : NULL;
}

void recorder_undo(struct recorder *recorder)
{
	destination_undo(&recorder->destination);
}

static struct symv_error *create(const struct recorder_options *options, struct recorder *predecessor,
				 struct destination *destination, struct recorder **ret)
{
	auto_recorder struct recorder *recorder = malloc(sizeof(*recorder));
	if (!recorder)
		return error_no_memory();
	*recorder = (struct recorder){ *options, *destination };
	*destination = DESTINATION_NONE;
	struct symv_error *err = set_up(recorder, predecessor);
	if (err)
		recorder_undo(recorder);
	else
		*ret = take_ptr(recorder);
	return err;
}

struct symv_error *recorder_start(const struct recorder_options *options, struct destination *destination,
				  struct recorder **ret)
{
	return create(options, NULL, destination, ret);
}

struct symv_error *recorder_start_next(struct recorder *recorder, struct destination *destination,
				       struct recorder **ret)
{
	return create(&recorder->options, recorder, destination, ret);
}

void recorder_destroy(struct recorder *recorder)
{
	if (!recorder)
		return;
	recorder->destination.impatient = true;
	sampler_destroy(recorder->sampler);
	kernel_addresses_release(&recorder->kernel_addresses);
	if (recorder->kernel)
		kernel_watcher_destroy(recorder->kernel);
	stack_completer_release(&recorder->completer);
	intern_release(&recorder->unread_interpreters);
	/* A thread that hangs in a file may wake at any time, and use the outbox. */
	if (!watcher_destroy(recorder->watcher))
		return;
	outbox_destroy(recorder->outbox);
	destination_release(&recorder->destination);
	free(recorder);
}

static bool has_user_part(const struct sample *sample)
{
	return sample->user || (sample->depth && sample->frames[sample->depth - 1].kind == FRAME_USER);
}

static void add_interpreter(void *context, uint64_t vdso, const struct interpreter *interpreter)
{
	sampler_add_interpreter(context, vdso, interpreter);
}

static bool reads_interpreters(const struct recorder *recorder)
{
	return recorder->sampler && recorder->options.stack_bytes && !recorder->options.sampling.skips_interpreters;
}

static struct symv_error *note_unread_interpreter(struct recorder *recorder, const struct tracked_file *file)
{
	char old[INTERPRETER_REFUSAL_SIZE], note[NOTE_SIZE + INTERPRETER_REFUSAL_SIZE];
	const char *build = unwind_tables_interpreter_refusal(file->tables);
	if (!unwind_tables_have_interpreter(file->tables) && interpreter_is_too_old(file->name, old))
		build = old;
	if (build)
		snprintf(note, sizeof(note),
			 "%s has only native frames, since this version of symvault does not know its layout", build);
	else if (!recorder->options.stack_bytes)
		snprintf(note, sizeof(note), "Python has only native frames; for its own, leave out --call-graph fp");
	else
		return NULL;
	size_t known = recorder->unread_interpreters.keys.count;
	return intern(&recorder->unread_interpreters, span_of_string(note)) == known ? add_note(recorder, note) : NULL;
}

/* Leaves `ret` without ops if the process has no interpreter that can be read. */
static struct symv_error *find_interpreter(struct recorder *recorder, const struct process *process,
					   struct interpreter *ret)
{
	ret->ops = NULL;
	if (!process || !process->interpreter || recorder->options.sampling.skips_interpreters)
		return NULL;
	const struct code_range *range = code_ranges_find(&process->ranges, process->interpreter);
	if (!reads_interpreters(recorder) || !code_range_interpreter(range, ret))
		return range && range->file && range->file->settled ? note_unread_interpreter(recorder, range->file)
								    : NULL;
	/* Again and again, since the registry keeps those that are in use. */
	if (process->vdso)
		sampler_add_interpreter(recorder->sampler, process->vdso, ret);
	return NULL;
}

/* False in `*ret_done` if the sample must wait for the changes before it, or for its interpreted frames. */
static struct symv_error *send_sample(struct recorder *recorder, const struct queued_sample *queued, bool drops,
				      bool *ret_done)
{
	const struct sample_head *head = &queued->sample.head;
	bool has_process = head->pid != 0 && head->pid != UINT32_MAX && has_user_part(&queued->sample);
	struct process *process = NULL;
	do {
		TRY(watcher_advance(recorder->watcher, queued->due_ns));
		*ret_done = watcher_reached(recorder->watcher) >= queued->due_ns;
		if (!*ret_done)
			return NULL;
		if (has_process)
			TRY(watcher_process(recorder->watcher, head, queued->cgroup_id, &process));
	} while (has_process && !process);
	if (drops) {
		recorder->dropped_samples++;
		return NULL;
	}
	struct interpreter interpreter;
	TRY(find_interpreter(recorder, process, &interpreter));
	*ret_done = !interpreter.ops || !queued->holder || !holder_may_still_copy(queued->holder, head);
	if (!*ret_done)
		return NULL;
	struct sample sample =
		queued_sample_complete(&recorder->completer, process, interpreter.ops ? &interpreter : NULL, queued);
	watcher_note_stack(recorder->watcher, process, &sample);
	if (queued->kernel_stack_text.size)
		TRY(kernel_stack_prepend(&recorder->kernel_addresses, queued->kernel_stack_text, &sample));
	sample.wait.waker_comm = queued->waker_comm[0] ? queued->waker_comm : NULL;
	return outbox_add_sample(recorder->outbox, &sample);
}

static struct symv_error *report_losses(struct recorder *recorder)
{
	struct sampler_losses losses = sampler_take_losses(recorder->sampler);
	recorder->throttling.count += losses.throttling.count;
	recorder->throttling.stopped_ns += losses.throttling.stopped_ns;
	recorder->throttling.lost_count += losses.throttling.lost_count;
	uint64_t lost = losses.samples + recorder->dropped_samples;
	uint64_t time_ns = recorder->end_ns ?: monotonic_ns();
	recorder->dropped_samples = 0;
	if (losses.waits_from_ns && !recorder->has_lost_waits)
		TRY(add_note(recorder, "context switches were lost, so the waits of that time are missing; "
				       "`symvault check` says when"));
	if (losses.was_refused_stacks && !recorder->was_refused_stacks)
		TRY(add_note(recorder, "some waits have no stack, since their threads may not be read; run as root, or "
				       "let the recorder start the program, or set kernel.yama.ptrace_scope to 0"));
	recorder->has_lost_waits |= losses.waits_from_ns != 0;
	recorder->was_refused_stacks = losses.was_refused_stacks;
	struct event gap = {
		.kind = EVENT_GAP,
		.time_ns = losses.waits_from_ns ?: time_ns,
		.gap = { .end_ns = losses.waits_until_ns ?: time_ns, .lost_count = lost, .scope = GAP_SAMPLES },
	};
	return lost || losses.waits_from_ns ? event_emit(outbox_sink(recorder->outbox), &gap) : NULL;
}

/* Once the waits have been split for the hand-over, what is due later belongs to the next capture. */
static uint64_t last_due_ns(const struct recorder *recorder)
{
	bool is_asked = recorder->sampler && recorder->split_asked_ns && !recorder->is_finishing;
	uint64_t split_ns = is_asked ? sampler_split_ns(recorder->sampler) : 0;
	return is_asked && split_ns >= recorder->split_asked_ns ? split_ns : UINT64_MAX;
}

/* Sends samples and changes, merged by time, as far as both have come. Gives that time. */
static struct symv_error *send_merged(struct recorder *recorder, uint64_t *ret_complete_ns)
{
	size_t backlog = recorder->is_finishing ? 0 : outbox_backlog(recorder->outbox);
	uint64_t until_ns = recorder->sampler ? sampler_collect(recorder->sampler) : UINT64_MAX;
	uint64_t last_ns = last_due_ns(recorder);
	until_ns = MIN(until_ns, last_ns);
	TRY(watcher_collect(recorder->watcher));
	if (reads_interpreters(recorder))
		watcher_announce_interpreters(recorder->watcher, add_interpreter, recorder->sampler);
	*ret_complete_ns = 0;
	if (backlog > CHANGES_BACKLOG_LIMIT)
		return NULL;
	for (const struct queued_sample *queued; recorder->sampler && (queued = sampler_peek(recorder->sampler));) {
		if (queued->due_ns > last_ns) {
			until_ns = last_ns;
			break;
		}
		bool done;
		TRY(send_sample(recorder, queued, backlog > SAMPLES_BACKLOG_LIMIT, &done));
		if (!done) {
			until_ns = MIN(until_ns, queued->due_ns - 1);
			break;
		}
		sampler_pop(recorder->sampler);
	}
	TRY(watcher_advance(recorder->watcher, until_ns));
	*ret_complete_ns = MIN(until_ns, watcher_reached(recorder->watcher));
	return recorder->sampler ? report_losses(recorder) : NULL;
}

static uint64_t kernel_complete_ns(const struct recorder *recorder)
{
	return recorder->kernel ? kernel_watcher_complete_ns(recorder->kernel) : UINT64_MAX;
}

/* Lets the next flush say so, and returns the destination's failure, if there was one. */
static struct symv_error *promise_complete(struct recorder *recorder, uint64_t complete_ns)
{
	uint64_t kernel_ns = kernel_complete_ns(recorder);
	outbox_set_complete(recorder->outbox, MIN(complete_ns, kernel_ns));
	return outbox_has_failed(recorder->outbox) ? outbox_finish(recorder->outbox, complete_ns) : NULL;
}

/*
 * Waking up costs more than the samples do. They can wait while they are small and few, and while none of them can be
 * the first sign of a process, as it can in a cgroup.
 */
static bool can_rest(const struct recorder *recorder)
{
	const struct recorder_options *options = &recorder->options;
	return options->target.kind == TARGET_COMMAND && !options->stack_bytes &&
	       (recorder->full_sample_rate || !options->has_samples) &&
	       recorder->full_sample_rate <= RESTING_SAMPLE_RATE && recorder->sent_ns >= recorder->urgent_ns &&
	       watcher_is_idle(recorder->watcher);
}

struct symv_error *recorder_step(struct recorder *recorder, int wake, uint64_t until_ns)
{
	uint64_t now_ns = monotonic_ns(), left_ms = until_ns > now_ns ? (until_ns - now_ns - 1) / NS_PER_MS + 1 : 0;
	bool rests = left_ms > RESTING_STEP_MS && can_rest(recorder);
	if (recorder->sampler)
		sampler_set_resting(recorder->sampler, rests);
	uint64_t patience_ms = rests ? RESTING_STEP_MS : (uint64_t)watcher_timeout_ms(recorder->watcher);
	struct pollfd polls[] = { { wake, POLLIN }, { watcher_bell(recorder->watcher), POLLIN } };
	poll(polls, ARRAY_SIZE(polls), (int)MIN(left_ms, patience_ms));
	if (polls[1].revents)
		recorder->urgent_ns = monotonic_ns();
	uint64_t complete_ns;
	TRY(send_merged(recorder, &complete_ns));
	recorder->sent_ns = complete_ns;
	uint64_t checked_ns = watcher_check(recorder->watcher);
	return promise_complete(recorder, MIN(complete_ns, checked_ns));
}

struct symv_error *recorder_follow(struct recorder *next, const struct recorder *recorder)
{
	/* No further, since the samples that it will be handed need the processes as they were then. */
	TRY(watcher_collect(next->watcher));
	TRY(watcher_advance(next->watcher, recorder->sent_ns));
	return promise_complete(next, watcher_reached(next->watcher));
}

bool recorder_hand_over(struct recorder *recorder, struct recorder *next, uint64_t due_ns)
{
	uint64_t ready_ns = MIN(watcher_reached(next->watcher), kernel_complete_ns(next));
	if (recorder->sent_ns < MAX(due_ns, next->set_up_ns) || ready_ns < next->set_up_ns)
		return false;
	if (recorder->options.sampling.has_waits && recorder->sent_ns < last_due_ns(recorder)) {
		if (!recorder->split_asked_ns) {
			recorder->split_asked_ns = monotonic_ns();
			sampler_request_split(recorder->sampler);
		}
		return false;
	}
	next->sampler = take_ptr(recorder->sampler);
	next->start_ns = recorder->end_ns = recorder->sent_ns;
	watcher_stop(recorder->watcher);
	return true;
}

struct symv_error *recorder_take_over(struct recorder *next, const struct recorder *recorder)
{
	return watcher_take_over(next->watcher, recorder->watcher);
}

bool recorder_has_lost_its_targets(const struct recorder *recorder)
{
	const struct record_target *target = &recorder->options.target;
	for (size_t i = 0; i < target->pid_count; i++) {
		auto_close int process = live_process_open(&recorder->procfs, target->pids[i]);
		if (process >= 0)
			return false;
	}
	return target->kind == TARGET_PIDS;
}

void recorder_set_command_time(struct recorder *recorder, uint64_t cpu_ns)
{
	/* In a series, it does not say in which capture the time was used. */
	recorder->command_cpu_ns = recorder->has_predecessor ? 0 : cpu_ns;
}

struct symv_error *recorder_finish(struct recorder *recorder)
{
	recorder->is_finishing = true;
	recorder->destination.impatient = true;
	if (recorder->sampler)
		sampler_stop(recorder->sampler, recorder->command_cpu_ns);
	recorder->end_ns = recorder->end_ns ?: monotonic_ns();
	watcher_stop(recorder->watcher);
	for (uint64_t complete_ns = 0;; usleep(FINISH_STEP_US)) {
		TRY(send_merged(recorder, &complete_ns));
		if (complete_ns == UINT64_MAX)
			break;
	}
	TRY(throttling_emit(&recorder->throttling, recorder->end_ns, outbox_sink(recorder->outbox)));
	TRY(watcher_finish(recorder->watcher));
	if (recorder->kernel)
		TRY(kernel_watcher_stop(recorder->kernel));
	TRY(outbox_finish(recorder->outbox, recorder->end_ns));
	return destination_close(&recorder->destination);
}

struct recorder_summary recorder_summary(const struct recorder *recorder)
{
	return (struct recorder_summary){
		.tally = outbox_tally(recorder->outbox),
		.destination = recorder->destination.name,
		.size = recorder->destination.size,
		.duration_ns = recorder->options.is_snapshot ? 0 : recorder->end_ns - recorder->start_ns,
		.types = recorder->sampling.types,
		.type_count = recorder->sampling.type_count,
	};
}
