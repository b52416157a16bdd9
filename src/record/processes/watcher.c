#include "record/processes/watcher.h"

#include <errno.h>
#include <stdio.h>

#include "base/time.h"
#include "record/checks/checks.h"
#include "record/processes/journal.h"
#include "record/processes/scan.h"
#include "record/sources/side_band.h"
#include "stack/interpreter.h"

#define FETCH_PATIENCE_NS (3 * NS_PER_SECOND)
#define READ_PATIENCE_NS (500 * NS_PER_MS)
#define UPKEEP_INTERVAL_NS (500 * NS_PER_MS)
#define LAST_CHECK_PATIENCE_NS (100 * NS_PER_MS)
#define FINISH_STEP_US 500
#define IDLE_PATIENCE_MS 50
#define PRESSING_PATIENCE_MS 10
#define BLOCKED_PATIENCE_MS 1
#define INTERPRETER_PATIENCE_NS (100 * NS_PER_MS)

struct watcher {
	struct watcher_options options;
	struct fetcher fetcher;
	struct side_band *side_band;
	struct journal journal;
	int bell;

	struct change_list pending;
	uint64_t collected_ns;
	uint64_t reached_ns;
	uint64_t trusted_from_ns; /* the start, or the end of the last gap */
	bool is_rescan_due;       /* at that time */
	bool is_blocked;
	bool is_successor; /* and has yet to take over, so that it does not know which lines of a perf map still hold */
	bool awaits_interpreter;
	uint64_t upkeep_ns;
	size_t unreadable_count;
	bool has_hanging_threads;
};

static void catch_up(struct watcher *watcher)
{
	watcher->collected_ns =
		watcher->side_band ? side_band_catch_up(watcher->side_band, &watcher->pending) : UINT64_MAX;
}

/* After catch_up(), so that no write from before the time that it reached is still to come. */
static struct symv_error *collect_overwrites(struct watcher *watcher)
{
	auto_array struct overwrite_list writes = { 0 };
	if (watcher->options.files.overwrites)
		TRY(overwrites_take(watcher->options.files.overwrites, &writes));
	for (size_t i = 0; i < writes.count; i++) {
		struct change *change = change_create(&(struct event){ .time_ns = writes.items[i].time_ns });
		if (!change)
			return error_no_memory();
		change->overwritten = writes.items[i].watch;
		change->fetched = true;
		change_list_insert_by_time(&watcher->pending, change);
	}
	return NULL;
}

/* Whatever comes of it, the process is in the table afterwards, so that it is not tried again and again. */
static struct symv_error *scan_one(struct watcher *watcher, struct scan *scan, uint32_t pid, uint64_t from_ns)
{
	struct process *process = process_table_find(&watcher->journal.processes, pid);
	if (!process && !(process = process_table_renew(&watcher->journal.processes, pid, 0)))
		return error_no_memory();
	auto_error struct symv_error *err = scan_add_process(scan, &watcher->fetcher, pid, from_ns);
	int errnum = err ? symv_error_errno(err) : 0;
	if (!errnum)
		return take_ptr(err);
	if (errnum != EACCES && errnum != EPERM)
		return journal_end_process(&watcher->journal, process, monotonic_ns());
	watcher->unreadable_count++;
	return NULL;
}

static int compare_ids(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

static struct symv_error *scan_all(struct watcher *watcher, struct id_list *pids, uint64_t from_ns)
{
	scoped(scan_release) struct scan scan = { 0 };
	array_sort(pids->items, pids->count, sizeof(*pids->items), compare_ids);
	for (size_t i = 0; i < pids->count; i++)
		if (i == 0 || pids->items[i] != pids->items[i - 1])
			TRY(scan_one(watcher, &scan, pids->items[i], from_ns));
	/* A scan that cannot be checked against the changes during it is of no use. */
	uint64_t read_ns = monotonic_ns();
	catch_up(watcher);
	TRY(collect_overwrites(watcher));
	return watcher->collected_ns >= read_ns ? scan_merge(&scan, &watcher->pending) : NULL;
}

static struct symv_error *list_living(const struct watcher *watcher, struct id_list *pids)
{
	for (size_t i = 0; i < watcher->journal.processes.process_of_pid.capacity; i++) {
		const struct process *process = process_table_slot(&watcher->journal.processes, i);
		if (process && !process->exited_ns && !array_append(pids, process->pid))
			return error_no_memory();
	}
	return NULL;
}

/* With those whose forks it has yet to send. */
static struct symv_error *list_inherited(struct watcher *predecessor, struct id_list *pids)
{
	catch_up(predecessor);
	for (const struct change *change = predecessor->pending.first; change; change = change->next)
		if (change->event.kind == EVENT_FORK && !array_append(pids, change->event.pid))
			return error_no_memory();
	return list_living(predecessor, pids);
}

/* The last exec or fork that gave the pid a new program, and that has yet to be sent. NULL if there is none. */
static const struct change *pending_start(const struct watcher *watcher, uint32_t pid)
{
	const struct change *last = NULL;
	for (const struct change *change = watcher->pending.first; change; change = change->next) {
		const struct event *event = &change->event;
		if (event->pid == pid &&
		    (event->kind == EVENT_EXEC || (event->kind == EVENT_FORK && event->tid == pid)))
			last = change;
	}
	return last;
}

static struct symv_error *take_over_perf_maps(struct watcher *watcher, struct watcher *predecessor)
{
	pool_wait(&predecessor->fetcher.pool, monotonic_ns() + LAST_CHECK_PATIENCE_NS);
	for (size_t i = 0; i < watcher->journal.processes.process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(&watcher->journal.processes, i);
		const struct process *known =
			process ? process_table_find(&predecessor->journal.processes, process->pid) : NULL;
		/* The scan has seen a program that the predecessor's table does not have yet. */
		const struct change *start = process ? pending_start(predecessor, process->pid) : NULL;
		if (start) {
			process->started_ns = start->event.time_ns;
			process->follows_jit = known && known->jit;
			process->map_at_start = start->fetched ? start->perf_map : (struct perf_map_mark){ 0 };
		}
		if (!start && known && !known->exited_ns)
			TRY(jit_files_pass_on(known, process));
	}
	return NULL;
}

struct symv_error *watcher_take_over(struct watcher *watcher, const struct watcher *predecessor)
{
	watcher->is_successor = false;
	for (size_t i = 0; i < watcher->journal.processes.process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(&watcher->journal.processes, i);
		const struct process *known =
			process ? process_table_find(&predecessor->journal.processes, process->pid) : NULL;
		if (!known || known->exited_ns || process->exited_ns || pending_start(predecessor, process->pid) ||
		    pending_start(watcher, process->pid))
			continue;
		TRY(jit_files_pass_on(known, process));
		checks_take_over(watcher->journal.outlet.checks, process, known);
	}
	return NULL;
}

static struct symv_error *scan_target(struct watcher *watcher, struct watcher *predecessor)
{
	const struct record_target *target = &watcher->options.target;
	auto_array struct id_list pids = { 0 };
	/* Later on, the numbers that were named may be those of other processes. */
	if (!target_is_tasks(target) || (!watcher->reached_ns && !predecessor))
		TRY(target_list_processes(target, &watcher->fetcher.procfs, &pids));
	else if (predecessor)
		TRY(list_inherited(predecessor, &pids));
	TRY(list_living(watcher, &pids));
	TRY(scan_all(watcher, &pids, watcher->trusted_from_ns));
	return predecessor ? take_over_perf_maps(watcher, predecessor) : NULL;
}

/* A process that entered the cgroup, or whose fork was lost, has been watched at least since it was seen. */
static struct symv_error *scan_unknown_process(struct watcher *watcher, uint32_t pid, uint64_t seen_ns)
{
	if (watcher->options.only_news || watcher->is_rescan_due)
		return process_table_renew(&watcher->journal.processes, pid, 0) ? NULL : error_no_memory();
	watcher->reached_ns = MIN(watcher->reached_ns, seen_ns - 1);
	return scan_all(watcher, &(struct id_list){ &pid, 1 }, seen_ns);
}

static struct symv_error *set_up(struct watcher *watcher)
{
	const struct watcher_options *options = &watcher->options;
	struct watcher *predecessor = take_ptr(watcher->options.predecessor);
	watcher->is_successor = predecessor;
	TRY(live_procfs_probe(&watcher->fetcher.procfs));
	TRY(bell_create(&watcher->bell));
	if (options->files.outbox && !options->is_snapshot)
		TRY(overwrites_create(watcher->bell, &watcher->options.files.overwrites));
	TRY(file_table_create(&options->files, &watcher->fetcher.files));
	TRY(pool_start(&watcher->fetcher.pool));
	struct jit_outlet *outlet = &watcher->journal.outlet;
	*outlet = (struct jit_outlet){ .sink = options->files.sink,
				       .files = watcher->fetcher.files,
				       .overwrites = options->files.overwrites };
	struct checks_options checking = { .sink = outlet->sink,
					   .procfs = &watcher->fetcher.procfs,
					   .files = outlet->files,
					   .processes = &watcher->journal.processes,
					   .has_samples = options->files.with_unwind_tables };
	if (outlet->overwrites)
		TRY(checks_create(&checking, &outlet->checks));
	if (!options->is_snapshot) {
		struct side_band_options watch = { &options->target, &watcher->fetcher, watcher->bell,
						   options->is_prompt, predecessor ? predecessor->side_band : NULL };
		TRY(side_band_start(&watch, &watcher->side_band));
		watcher->trusted_from_ns = monotonic_ns();
	}
	bool starts_empty = options->only_news || (options->target.kind == TARGET_COMMAND && !predecessor);
	return starts_empty ? NULL : scan_target(watcher, predecessor);
}

struct symv_error *watcher_start(const struct watcher_options *options, struct watcher **ret)
{
	auto_watcher struct watcher *watcher = malloc(sizeof(*watcher));
	if (!watcher)
		return error_no_memory();
	*watcher = (struct watcher){
		.options = *options,
		.fetcher.pool = { "symv-open", POOL_THREAD_LIMIT, .hurries = !options->is_snapshot },
		.journal = { options->files.sink, &watcher->fetcher, options->files.outbox != NULL },
		.bell = -1,
	};
	TRY(set_up(watcher));
	*ret = take_ptr(watcher);
	return NULL;
}

static void await_files(struct watcher *watcher)
{
	bool done = pool_wait(&watcher->fetcher.pool, monotonic_ns() + READ_PATIENCE_NS);
	done &= checks_wait(watcher->journal.outlet.checks, monotonic_ns() + READ_PATIENCE_NS);
	done &= !watcher->fetcher.files || file_table_finish(watcher->fetcher.files);
	watcher->has_hanging_threads = !done;
}

bool watcher_destroy(struct watcher *watcher)
{
	if (!watcher)
		return true;
	side_band_destroy(take_ptr(watcher->side_band));
	if (!watcher->has_hanging_threads)
		await_files(watcher);
	if (watcher->has_hanging_threads)
		return false;
	pool_stop(&watcher->fetcher.pool);
	change_list_release(&watcher->pending);
	journal_release(&watcher->journal);
	checks_destroy(watcher->journal.outlet.checks);
	file_table_destroy(watcher->fetcher.files);
	overwrites_destroy(watcher->options.files.overwrites);
	close_scoped(&watcher->bell);
	free(watcher);
	return true;
}

int watcher_bell(const struct watcher *watcher)
{
	return watcher->bell;
}

int watcher_timeout_ms(const struct watcher *watcher)
{
	if (watcher->awaits_interpreter)
		return BLOCKED_PATIENCE_MS;
	if (!watcher->is_blocked)
		return checks_are_pressing(watcher->journal.outlet.checks) ? PRESSING_PATIENCE_MS : IDLE_PATIENCE_MS;
	/* The longer a file has taken, the longer it is likely to take. */
	uint64_t waited_ms = (monotonic_ns() - watcher->pending.first->submitted_ns) / NS_PER_MS;
	return (int)MIN(BLOCKED_PATIENCE_MS + waited_ms / 4, IDLE_PATIENCE_MS);
}

bool watcher_is_idle(const struct watcher *watcher)
{
	return !watcher->is_blocked && !watcher->is_rescan_due && !checks_are_pressing(watcher->journal.outlet.checks);
}

static void look_at_perf_maps(struct watcher *watcher, bool finds_files)
{
	struct process_table *processes = &watcher->journal.processes;
	for (size_t i = 0; watcher->journal.jit_count && i < processes->process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(processes, i);
		if (!process || !process->jit)
			continue;
		if (finds_files)
			jit_files_find(process, &watcher->journal.outlet);
		jit_files_look(process);
	}
}

/* After catch_up(), which shows whether the lines can be another program's. */
static struct symv_error *send_perf_maps(struct watcher *watcher)
{
	struct process_table *processes = &watcher->journal.processes;
	for (size_t i = 0; watcher->journal.jit_count && i < processes->process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(processes, i);
		if (process && process->jit && !(jit_files_have_news(process) && pending_start(watcher, process->pid)))
			TRY(jit_files_send(process, watcher->collected_ns, &watcher->journal.outlet));
	}
	return NULL;
}

struct symv_error *watcher_collect(struct watcher *watcher)
{
	bell_silence(watcher->bell);
	struct overwrites *overwrites = watcher->options.files.overwrites;
	bool is_upkeep_due = monotonic_ns() >= watcher->upkeep_ns;
	if (overwrites && !watcher->is_successor)
		look_at_perf_maps(watcher, overwrites_take_new_map(overwrites) || is_upkeep_due);
	catch_up(watcher);
	TRY(collect_overwrites(watcher));
	TRY(send_perf_maps(watcher));
	pool_tend(&watcher->fetcher.pool);
	if (is_upkeep_due) {
		/* An exited process stays for a while, for the samples of its last moments. */
		if (watcher->reached_ns > UPKEEP_INTERVAL_NS)
			process_table_sweep(&watcher->journal.processes, watcher->reached_ns - UPKEEP_INTERVAL_NS);
		watcher->upkeep_ns = monotonic_ns() + UPKEEP_INTERVAL_NS;
	}
	return file_table_tend(watcher->fetcher.files);
}

/* That of the program which made the mapping. A program's own code is mapped before it. Zero if it is unknown. */
static uint64_t vdso_beside(const struct watcher *watcher, const struct change *mapping)
{
	const struct process *process = process_table_find(&watcher->journal.processes, mapping->event.pid);
	uint64_t vdso = process ? process->vdso : 0;
	bool is_later = false;
	for (const struct change *change = watcher->pending.first; change && !(is_later && vdso);
	     change = change->next) {
		const struct event *event = &change->event;
		is_later |= change == mapping;
		if (event->pid != mapping->event.pid)
			continue;
		if (event->kind == EVENT_EXEC && is_later)
			break;
		if (event->kind == EVENT_EXEC)
			vdso = 0;
		else if (event->kind == EVENT_MAP && live_mapping_kind(&change->mapping) == LIVE_MAPPING_VDSO)
			vdso = event->mapping.start;
	}
	return vdso;
}

/* False if that has to be tried again. */
static bool announce(const struct watcher *watcher, const struct change *change, interpreter_visitor *visit,
		     void *context)
{
	if (!change->fetched || (change->file && !change->file->settled))
		return false;
	const struct event_mapping *mapping = &change->event.mapping;
	struct code_range range = { .start = mapping->start,
				    .end = mapping->start + mapping->size,
				    .offset = mapping->offset.value,
				    .file = change->file };
	struct interpreter interpreter;
	if (!code_range_interpreter(&range, &interpreter))
		return true;
	uint64_t vdso = vdso_beside(watcher, change);
	if (vdso)
		visit(context, vdso, &interpreter);
	return vdso;
}

void watcher_announce_interpreters(struct watcher *watcher, interpreter_visitor *visit, void *context)
{
	uint64_t now_ns = monotonic_ns();
	watcher->awaits_interpreter = false;
	for (struct change *change = watcher->pending.first; change; change = change->next) {
		if (change->event.kind != EVENT_MAP || change->overwritten || change->is_announced)
			continue;
		change->is_announced = announce(watcher, change, visit, context);
		watcher->awaits_interpreter |= !change->is_announced &&
					       now_ns < change->event.time_ns + INTERPRETER_PATIENCE_NS &&
					       interpreter_may_have_name(span_of_string(change->mapping.path));
	}
}

uint64_t watcher_check(struct watcher *watcher)
{
	struct checks *checks = watcher->journal.outlet.checks;
	return checks ? checks_start(checks, watcher->reached_ns, false) : UINT64_MAX;
}

static struct symv_error *settle_checks(struct watcher *watcher, uint64_t time_ns)
{
	struct checks *checks = watcher->journal.outlet.checks;
	return checks ? checks_settle(checks, time_ns) : NULL;
}

static bool is_ready(const struct change *change)
{
	if (!change->fetched)
		return monotonic_ns() > change->submitted_ns + FETCH_PATIENCE_NS;
	const struct tracked_file *file = change->file;
	return !file || file->settled || monotonic_ns() > file->found_ns + READ_PATIENCE_NS;
}

/* The pid of a process that the change tells of, and that we have yet to read. Zero if there is none. */
static uint32_t unknown_process_in(const struct watcher *watcher, const struct event *event)
{
	bool needs_mappings = event->kind == EVENT_MAP || event->kind == EVENT_FORK || event->kind == EVENT_THREAD;
	uint32_t pid = event->kind == EVENT_FORK ? event->parent.pid : event->pid;
	return needs_mappings && !process_table_find(&watcher->journal.processes, pid) ? pid : 0;
}

static struct symv_error *send_first(struct watcher *watcher)
{
	struct change *change = change_list_pop(&watcher->pending);
	if (change->event.kind == EVENT_GAP) {
		watcher->trusted_from_ns = MAX(watcher->trusted_from_ns, change->event.gap.end_ns + 1);
		watcher->is_rescan_due = !watcher->options.only_news;
	}
	struct symv_error *err = journal_apply(&watcher->journal, change);
	if (change->is_from_ring)
		side_band_acknowledge(watcher->side_band);
	if (watcher->side_band)
		side_band_watch_ends(watcher->side_band, watcher->journal.jit_count > 0);
	change_unref(change);
	return err;
}

struct symv_error *watcher_advance(struct watcher *watcher, uint64_t until_ns)
{
	until_ns = MIN(until_ns, watcher->collected_ns);
	for (watcher->is_blocked = false;;) {
		const struct change *first = watcher->pending.first;
		uint64_t next_ns = first ? MIN(first->event.time_ns, until_ns) : until_ns;
		TRY(settle_checks(watcher, next_ns));
		if (watcher->is_rescan_due && next_ns >= watcher->trusted_from_ns) {
			watcher->is_rescan_due = false;
			watcher->reached_ns = MAX(watcher->reached_ns, 1);
			TRY(scan_target(watcher, NULL));
		} else if (!first || first->event.time_ns > until_ns) {
			watcher->reached_ns = MAX(watcher->reached_ns, until_ns);
			return NULL;
		} else if (!is_ready(first)) {
			watcher->is_blocked = true;
			watcher->reached_ns = next_ns ? next_ns - 1 : 0;
			return NULL;
		} else {
			uint32_t unknown_pid = unknown_process_in(watcher, &first->event);
			TRY(unknown_pid ? scan_unknown_process(watcher, unknown_pid, next_ns) : send_first(watcher));
		}
	}
}

uint64_t watcher_reached(const struct watcher *watcher)
{
	return watcher->reached_ns;
}

/* Nothing reports a move to another cgroup, but the next sample shows it. */
static struct symv_error *read_cgroup_again(struct watcher *watcher, uint32_t pid, uint64_t time_ns)
{
	struct change *change = change_create(&(struct event){ EVENT_CONTAINER, pid, pid, time_ns });
	if (!change)
		return error_no_memory();
	change_fetch(change, &watcher->fetcher);
	change_list_insert(&watcher->pending, NULL, &(struct change_list){ change, change });
	return NULL;
}

struct symv_error *watcher_process(struct watcher *watcher, const struct sample_head *sample, uint64_t cgroup_id,
				   struct process **ret)
{
	struct process *process = *ret = process_table_find(&watcher->journal.processes, sample->pid);
	if (!process)
		return scan_unknown_process(watcher, sample->pid, sample->time_ns);
	/* Threads can be in cgroups of their own, and /proc shows the leader's. */
	if (sample->tid != sample->pid || !cgroup_id || process->cgroup_id == cgroup_id || process->exited_ns)
		return NULL;
	process->cgroup_id = cgroup_id;
	return read_cgroup_again(watcher, sample->pid, sample->time_ns);
}

void watcher_note_stack(struct watcher *watcher, struct process *process, const struct sample *sample)
{
	if (process && watcher->journal.outlet.checks)
		checks_note_stack(watcher->journal.outlet.checks, process, sample);
	for (uint32_t i = 0; process && process->has_overwritten_code && i < sample->depth; i++) {
		if (sample->frames[i].kind != FRAME_USER)
			continue;
		const struct code_range *range = code_ranges_find(&process->ranges, sample->frames[i].value);
		if (range && range->file && range->file->is_overwritten)
			file_table_note_use(watcher->fetcher.files, range->file);
	}
}

void watcher_stop(struct watcher *watcher)
{
	if (watcher->side_band)
		side_band_stop(watcher->side_band);
}

static struct symv_error *note_unreadable(const struct watcher *watcher)
{
	char note[128];
	snprintf(note, sizeof(note), "%zu processes could not be read, so their addresses have no names; run as root",
		 watcher->unreadable_count);
	return event_emit(watcher->journal.sink, &(struct event){ EVENT_NOTE, .note = note });
}

/* First what is being read, which holds up the rest of its process. */
static struct symv_error *finish_checks(struct watcher *watcher)
{
	struct checks *checks = watcher->journal.outlet.checks;
	for (int round = 0; checks && round < 2; round++) {
		checks_start(checks, UINT64_MAX, true);
		checks_wait(checks, monotonic_ns() + LAST_CHECK_PATIENCE_NS);
		TRY(checks_settle(checks, UINT64_MAX));
	}
	return NULL;
}

struct symv_error *watcher_finish(struct watcher *watcher)
{
	watcher_stop(watcher);
	for (;; usleep(FINISH_STEP_US)) {
		TRY(watcher_collect(watcher));
		TRY(watcher_advance(watcher, UINT64_MAX));
		if (!watcher->pending.first)
			break;
	}
	TRY(finish_checks(watcher));
	for (size_t i = 0; i < watcher->journal.processes.process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(&watcher->journal.processes, i);
		if (process)
			TRY(journal_end_process(&watcher->journal, process, 0));
	}
	if (watcher->unreadable_count)
		TRY(note_unreadable(watcher));
	await_files(watcher);
	return file_table_tend(watcher->fetcher.files);
}
