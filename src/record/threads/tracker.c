#include "base/time.h"
#include "record/threads/cpu_time.h"
#include "record/threads/polling.h"
#include "record/threads/waits.h"

/* How soon a wait that no record has a stack for is noticed. */
#define READING_INTERVAL_MS 4
#define LAST_READING_PATIENCE_NS (100 * NS_PER_MS)

/* In the scheduler's tracepoints. */
#define COMMON_FLAGS_OFFSET 2
#define IN_INTERRUPT_FLAGS 0x58 /* hard, soft or non-maskable */
#define STATE_UNINTERRUPTIBLE 0x02
#define STATES_DEAD 0x30
#define STATES_BLOCKED 0xff

static bool has_waits(const struct thread_tracker *tracker)
{
	return tracker->options.plan->has_waits;
}

static bool has_wait_stacks(const struct thread_tracker *tracker)
{
	return tracker->options.plan->source_of_role[SOURCE_WAIT_STACKS] != NO_SOURCE;
}

static bool trusts(const struct thread_tracker *tracker, uint64_t time_ns)
{
	return time_ns >= tracker->trusted_from_ns && time_ns <= tracker->trusted_until_ns;
}

/* Its next record says whether it was running. */
static void presume_waiting(struct thread_tracker *tracker, struct thread *thread, enum wait_state state,
			    uint64_t time_ns)
{
	if (!has_waits(tracker) || tracker->is_polling || thread->wait.began_ns || thread->running_since_ns)
		return;
	thread->wait = wait_begin(time_ns, state, SAMPLE_NO_CPU);
	thread->wait.is_presumed = true;
	tracker->lacks_stacks = true;
}

static struct symv_error *list_threads(struct thread_tracker *tracker)
{
	TRY(threads_list(tracker, tracker->trusted_from_ns));
	for (size_t i = 0; i < tracker->threads.count; i++)
		presume_waiting(tracker, tracker->threads.items[i], WAIT_UNKNOWN, tracker->trusted_from_ns);
	return NULL;
}

/* It is held back from its exec, at which its events start. */
static void add_command(struct thread_tracker *tracker)
{
	uint32_t pid = tracker->options.target->pids[0];
	struct thread *thread = thread_add(tracker, pid, pid, tracker->trusted_from_ns);
	if (!thread || !thread_read_times(tracker, thread))
		return;
	cpu_time_correct(thread);
	tracker->cpu.before_exec_ns = thread->fresh.times.running_ns;
}

static struct symv_error *set_up(struct thread_tracker *tracker)
{
	const struct tracker_options *options = &tracker->options;
	cpu_time_begin(tracker, tracker->trusted_from_ns);
	tracker->pace = pace_begin(has_wait_stacks(tracker), tracker->trusted_from_ns);
	if (has_waits(tracker))
		TRY(stack_reader_create(options->procfs, !options->plan->facts.lacks_kernel, options->interpreters,
					&tracker->stack_reader));
	if (options->target->kind != TARGET_COMMAND)
		return list_threads(tracker);
	add_command(tracker);
	return NULL;
}

struct symv_error *thread_tracker_create(const struct tracker_options *options, struct thread_tracker **ret)
{
	struct thread_tracker *tracker = malloc(sizeof(*tracker));
	if (!tracker)
		return error_no_memory();
	*tracker = (struct thread_tracker){
		.options = *options,
		.has_kernel_tids = live_is_in_first_pid_namespace(),
		.has_run_times = live_has_run_times(),
		.own_pid = (uint32_t)getpid(),
		.trusted_from_ns = monotonic_ns(),
		.trusted_until_ns = UINT64_MAX,
		.follows_wakings = true,
	};
	struct symv_error *err = set_up(tracker);
	if (err)
		thread_tracker_destroy(tracker);
	else
		*ret = tracker;
	return err;
}

bool thread_tracker_destroy(struct thread_tracker *tracker)
{
	if (!tracker)
		return true;
	while (tracker->threads.count)
		thread_remove(tracker, tracker->threads.items[0]);
	bool has_ended = stack_reader_destroy(tracker->stack_reader);
	free(tracker->threads.items);
	map_release(&tracker->thread_of_tid);
	map_release(&tracker->tid_of_kernel_tid);
	free(tracker);
	return has_ended;
}

bool thread_tracker_was_refused_stacks(const struct thread_tracker *tracker)
{
	return tracker->stack_reader && stack_reader_was_refused(tracker->stack_reader);
}

/* NULL if it is not recorded. */
static struct thread *thread_of(struct thread_tracker *tracker, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct thread *thread = thread_find(tracker, tid);
	if (thread && thread->pid != pid) /* the number has a new owner, whose fork was not seen */
		thread_remove(tracker, take_ptr(thread));
	thread = thread ?: thread_add(tracker, pid, tid, time_ns);
	if (thread)
		thread->seen_ns = time_ns;
	return thread;
}

/* For a record that a thread gives only while it runs. */
static void note_running(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	if (tracker->is_polling || !trusts(tracker, time_ns) || thread->running_since_ns)
		return;
	if (thread->wait.is_presumed) {
		thread->running_since_ns = thread->wait.began_ns;
		wait_drop(&thread->wait);
	} else if (!thread->wait.began_ns) {
		thread->running_since_ns = time_ns;
	}
}

bool thread_tracker_count_sample(struct thread_tracker *tracker, const struct source_use *use,
				 const struct sample_head *head)
{
	const struct sample_plan *plan = tracker->options.plan;
	size_t clock = plan->source_of_role[SOURCE_SAMPLES];
	if (clock == NO_SOURCE || use->type != plan->uses.items[clock].type)
		return true;
	if (!cpu_time_takes(tracker, use->role, head->time_ns))
		return false;
	struct thread *thread = thread_of(tracker, head->pid, head->tid, head->time_ns);
	if (!thread)
		return true;
	/* Without waits, nothing says that it has not just switched out. */
	if (thread->wait.is_presumed)
		note_running(tracker, thread, head->time_ns);
	tracker->pace.sampled_ns += head->period;
	cpu_time_add_sample(tracker, thread, head->period);
	return true;
}

/* Gives the wait that begins. The sample of a switch and its record both come here. */
static struct wait *switch_out(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns, uint32_t cpu)
{
	if (tracker->is_polling) {
		thread->was_glimpsed = true;
		if (!thread->glimpse.began_ns)
			thread->glimpse = wait_begin(time_ns, WAIT_UNKNOWN, cpu);
		return &thread->glimpse;
	}
	note_running(tracker, thread, time_ns);
	if (has_waits(tracker) && !thread->wait.began_ns)
		thread->wait = wait_begin(time_ns, WAIT_UNKNOWN, cpu);
	return &thread->wait;
}

static void switch_in(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns)
{
	if (tracker->is_polling) {
		thread->was_glimpsed = true;
		wait_drop(&thread->glimpse);
		return;
	}
	tracker->pace.switches++;
	thread->running_since_ns = time_ns;
	if (!thread->wait.began_ns)
		return;
	thread->wait.is_presumed = false;
	wait_end(tracker, thread, time_ns);
}

static void take_switch(struct thread_tracker *tracker, const struct perf_record *record)
{
	const struct perf_origin *origin = &record->origin;
	struct thread *thread =
		trusts(tracker, origin->time_ns) ? thread_of(tracker, origin->pid, origin->tid, origin->time_ns) : NULL;
	if (!thread)
		return;
	if (!(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT)) {
		switch_in(tracker, thread, origin->time_ns);
		return;
	}
	struct wait *wait = switch_out(tracker, thread, origin->time_ns, origin->cpu);
	/* The thread ran on while its stack was copied. */
	if (thread->running_since_ns && wait->began_ns)
		wait->booked_ns = origin->time_ns;
	cpu_time_stop(tracker, thread, origin->time_ns);
	if (wait->began_ns && !wait->cause.state && (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT))
		wait->cause.state = WAIT_RUNNABLE;
	tracker->lacks_stacks |= has_waits(tracker) && (!wait->stack || tracker->options.interpreters->has_any);
}

static uint32_t raw_field(struct span raw, uint32_t offset)
{
	struct cursor c = cursor_over_endian(raw, __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	cursor_seek(&c, offset);
	return cursor_u32(&c);
}

static enum wait_state state_of(uint32_t kernel_state)
{
	if (kernel_state & STATE_UNINTERRUPTIBLE)
		return WAIT_IO;
	return kernel_state & STATES_BLOCKED ? WAIT_SLEEPING : WAIT_RUNNABLE;
}

void thread_tracker_take_stack(struct thread_tracker *tracker, const struct queued_sample *queued, struct span raw)
{
	const struct sample_plan *plan = tracker->options.plan;
	const struct sample_head *head = &queued->sample.head;
	struct thread *thread =
		trusts(tracker, head->time_ns) ? thread_of(tracker, head->pid, head->tid, head->time_ns) : NULL;
	if (!thread)
		return;
	/* It is a long, of which either half may hold the low bits. */
	uint32_t field = plan->stopped_state_field;
	uint32_t state =
		field ? raw_field(raw, field + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(long) - 4 : 0)) : 0;
	if (state & STATES_DEAD) {
		thread_remove(tracker, thread);
		return;
	}
	if (field && !tracker->has_kernel_tids && !thread->kernel_tid) {
		uint32_t kernel_tid = raw_field(raw, plan->stopped_tid_field);
		thread->kernel_tid = map_put(&tracker->tid_of_kernel_tid, kernel_tid, thread->tid) ? kernel_tid : 0;
	}
	struct wait *wait = switch_out(tracker, thread, head->time_ns, head->cpu);
	if (wait->stack) /* it has run unseen */
		wait_drop(wait);
	if (!wait->began_ns)
		*wait = wait_begin(head->time_ns, WAIT_UNKNOWN, head->cpu);
	wait->stack = queued_sample_copy(queued);
	if (field)
		wait->cause.state = (uint8_t)state_of(state);
}

static void take_waking(struct thread_tracker *tracker, const struct perf_record *record)
{
	const struct perf_origin *origin = &record->origin;
	struct span raw = record->sample.raw;
	uint64_t tid = raw_field(raw, tracker->options.plan->woken_tid_field);
	if (!tracker->has_kernel_tids)
		tid = map_get(&tracker->tid_of_kernel_tid, tid);
	struct thread *thread = tid <= UINT32_MAX ? thread_find(tracker, (uint32_t)tid) : NULL;
	if (!thread || raw.size <= COMMON_FLAGS_OFFSET)
		return;
	struct wait *wait = thread->glimpse.began_ns ? &thread->glimpse : &thread->wait;
	if (!wait->began_ns || origin->time_ns < wait->began_ns || wait->woken_ns || wait->cause.state == WAIT_RUNNABLE)
		return;
	/* Unless wakings were followed all along, this one may end a later wait. */
	if (wait == &thread->wait && tracker->is_polling && wait->began_ns < tracker->wakings_from_ns)
		return;
	wait->woken_ns = origin->time_ns;
	/* An interrupt has nothing to do with the thread that it happened to find. */
	if (!(raw.data[COMMON_FLAGS_OFFSET] & IN_INTERRUPT_FLAGS) && origin->tid != UINT32_MAX) {
		wait->cause.waker_pid = origin->pid;
		wait->cause.waker_tid = origin->tid;
	}
}

static void take_fork(struct thread_tracker *tracker, const struct perf_origin *origin)
{
	struct thread *thread = thread_find(tracker, origin->tid);
	if (thread && thread->is_new && thread->pid == origin->pid && !thread->used_ns && !thread->running_since_ns)
		return; /* it is the same record again */
	if (thread)
		thread_remove(tracker, thread);
	thread = thread_add(tracker, origin->pid, origin->tid, origin->time_ns);
	if (!thread)
		return;
	tracker->pace.forks++;
	thread->is_new = thread->knows_earlier = true;
	thread->may_have_used_more |= !trusts(tracker, origin->time_ns);
	thread->last.time_ns = origin->time_ns;
	if (trusts(tracker, origin->time_ns))
		presume_waiting(tracker, thread, WAIT_RUNNABLE, origin->time_ns);
}

static void take_exit(struct thread_tracker *tracker, const struct perf_origin *origin)
{
	struct thread *thread = thread_find(tracker, origin->tid);
	if (!thread)
		return;
	note_running(tracker, thread, origin->time_ns);
	if (tracker->is_polling && has_waits(tracker))
		polling_end_thread(tracker, thread, origin->time_ns);
	cpu_time_end_thread(tracker, thread, origin->time_ns);
	thread_remove(tracker, thread);
}

void thread_tracker_take_record(struct thread_tracker *tracker, const struct perf_record *record)
{
	const struct perf_origin *origin = &record->origin;
	struct thread *thread;
	switch (record->header.type) {
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		take_switch(tracker, record);
		break;
	case PERF_RECORD_SAMPLE:
		take_waking(tracker, record);
		break;
	case PERF_RECORD_FORK:
		take_fork(tracker, origin);
		break;
	case PERF_RECORD_EXIT:
		take_exit(tracker, origin);
		break;
	case PERF_RECORD_COMM: /* a command's first sign of life */
		if ((record->header.misc & PERF_RECORD_MISC_COMM_EXEC) &&
		    (thread = thread_of(tracker, origin->pid, origin->tid, origin->time_ns)))
			note_running(tracker, thread, origin->time_ns);
		break;
	default:
		break;
	}
}

uint64_t thread_tracker_lose(struct thread_tracker *tracker, uint64_t from_ns)
{
	for (size_t i = 0; i < tracker->threads.count; i++) {
		struct thread *thread = tracker->threads.items[i];
		cpu_time_stop(tracker, thread, from_ns);
		thread->may_have_used_more = true;
		thread->was_glimpsed = false;
		thread->last.time_ns = 0;
		wait_drop(&thread->glimpse);
		if (tracker->is_polling)
			wait_end_as_booked(tracker, thread, from_ns);
		else
			wait_end(tracker, thread, from_ns);
	}
	tracker->must_list = has_waits(tracker);
	tracker->pace.allowance_ns = 0;
	return tracker->trusted_from_ns = monotonic_ns();
}

int thread_tracker_patience_ms(const struct thread_tracker *tracker)
{
	if (tracker->must_list || (!tracker->is_polling && tracker->pace.wants_polling))
		return 0;
	if (tracker->is_polling) {
		uint64_t now_ns = monotonic_ns(), due_ns = tracker->pace.next_poll_ns;
		return due_ns > now_ns ? (int)((due_ns - now_ns) / NS_PER_MS + 1) : 0;
	}
	bool reads_stacks = has_waits(tracker) && (tracker->lacks_stacks || !has_wait_stacks(tracker));
	return reads_stacks ? READING_INTERVAL_MS : INT32_MAX;
}

uint64_t thread_tracker_begin_step(struct thread_tracker *tracker, enum tracker_step kind)
{
	/* A thread that began while the records were turned on may have inherited them turned off. */
	if (tracker->must_repeat_switch)
		polling_switch_records(tracker, true);
	tracker->must_repeat_switch = false;
	if (tracker->must_list)
		symv_error_destroy(list_threads(tracker));
	tracker->must_list = false;
	if (kind != TRACKER_STEP && has_waits(tracker) && !tracker->is_polling) {
		waits_read_stacks(tracker, monotonic_ns());
		stack_reader_wait(tracker->stack_reader, monotonic_ns() + LAST_READING_PATIENCE_NS);
	}
	tracker->is_in_poll = tracker->is_polling ? kind != TRACKER_STEP || monotonic_ns() >= tracker->pace.next_poll_ns
						  : tracker->pace.wants_polling;
	return tracker->is_in_poll ? polling_read(tracker, !tracker->pace.wants_polling) : monotonic_ns();
}

static void end_capture(struct thread_tracker *tracker, uint64_t time_ns)
{
	threads_remove_outsiders(tracker);
	for (size_t i = 0; i < tracker->threads.count; i++) {
		wait_split(tracker, tracker->threads.items[i], time_ns);
		polling_flush(tracker, tracker->threads.items[i], time_ns);
	}
}

void thread_tracker_end_step(struct thread_tracker *tracker, enum tracker_step kind, uint64_t until_ns)
{
	if (tracker->is_in_poll)
		polling_apply(tracker, !tracker->pace.wants_polling, until_ns);
	if (tracker->has_run_times && (tracker->is_in_poll || !tracker->is_polling))
		pace_judge(&tracker->pace, until_ns);
	cpu_time_tend(tracker, kind, until_ns);
	if (!has_waits(tracker))
		return;
	if (kind != TRACKER_STEP)
		end_capture(tracker, until_ns);
	else if (until_ns >= tracker->read_stacks_ns + READING_INTERVAL_MS * NS_PER_MS / 2)
		waits_read_stacks(tracker, until_ns);
}
