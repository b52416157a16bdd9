#include "record/processes/journal.h"

#include "record/checks/checks.h"
#include "stack/interpreter.h"

void journal_release(struct journal *journal)
{
	for (size_t i = 0; i < journal->processes.process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(&journal->processes, i);
		if (!process)
			continue;
		checks_end_process(journal->outlet.checks, process);
		jit_files_discard(process);
	}
	process_table_release(&journal->processes);
	intern_release(&journal->cgroups);
}

static struct symv_error *begin_jit(struct journal *journal, struct process *process, uint64_t time_ns)
{
	if (process->jit || !journal->captures_jit_files)
		return NULL;
	TRY(jit_files_begin(process, &journal->fetcher->procfs, time_ns, &journal->outlet));
	journal->jit_count++;
	return NULL;
}

struct symv_error *journal_end_process(struct journal *journal, struct process *process, uint64_t time_ns)
{
	process->exited_ns = time_ns;
	struct symv_error *err = process->jit ? jit_files_capture(process, time_ns, &journal->outlet) : NULL;
	checks_end_process(journal->outlet.checks, process);
	journal->jit_count -= process->jit != NULL;
	jit_files_discard(process);
	return err;
}

static struct symv_error *send_container(struct journal *journal, struct process *process, const struct change *change)
{
	if (!change->fetched || change->container.cgroup.size == 0)
		return NULL;
	uint32_t number = intern(&journal->cgroups, buffer_span(&change->container.cgroup));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (process->cgroup == number + 1 && process->inner_pid == change->container.inner_pid)
		return NULL;
	process->cgroup = number + 1;
	process->inner_pid = change->container.inner_pid;
	struct event event = change->event;
	event.kind = EVENT_CONTAINER;
	event.container.cgroup = intern_string(&journal->cgroups, number);
	event.container.inner_pid = process->inner_pid;
	return event_emit(journal->sink, &event);
}

static struct symv_error *inherit(struct journal *journal, struct process *child, const struct change *change)
{
	const struct event *fork = &change->event;
	struct process *parent = process_table_find(&journal->processes, fork->parent.pid);
	child->cgroup = child->inner_pid = 0;
	if (!parent || parent == child)
		return NULL;
	if (!process_inherit(child, parent))
		return error_no_memory();
	if (change->fetched && change->shares_memory)
		child->sharing = parent->sharing = parent->sharing ?: child->serial;
	return parent->jit ? begin_jit(journal, child, fork->time_ns) : NULL;
}

static struct symv_error *start_space(struct journal *journal, const struct change *change)
{
	const struct event *event = &change->event;
	struct process *process = process_table_find(&journal->processes, event->pid);
	/* A scan finds the same address space again, so its JIT goes on. */
	uint64_t started_ns = event->kind != EVENT_SCAN ? event->time_ns : process ? process->started_ns : 0;
	bool follows_jit = process && process->jit;
	if (process && event->kind != EVENT_SCAN)
		TRY(journal_end_process(journal, process, event->time_ns));
	process = process_table_renew(&journal->processes, event->pid, started_ns);
	if (!process || (event->kind != EVENT_SCAN && !process_add_thread(&journal->processes, process, event->tid)))
		return error_no_memory();
	if (event->kind != EVENT_SCAN) {
		process->parent_pid = 0;
		process->follows_jit = follows_jit;
		process->map_at_start = change->fetched ? change->perf_map : (struct perf_map_mark){ 0 };
	}
	if (event->kind == EVENT_EXEC)
		process->exec_phase = EXEC_MAPPING;
	if (event->kind == EVENT_FORK)
		TRY(inherit(journal, process, change));
	TRY(event_emit(journal->sink, event));
	return send_container(journal, process, change);
}

/* NULL for anonymous code. */
static struct symv_error *file_of(struct journal *journal, struct change *change, const struct tracked_file **ret)
{
	*ret = change->fetched ? change->file
			       : file_table_miss(journal->fetcher->files, &change->mapping, "opening it took too long");
	enum live_mapping_kind kind = live_mapping_kind(&change->mapping);
	if (!*ret && (kind == LIVE_MAPPING_FILE || kind == LIVE_MAPPING_VDSO))
		return error_no_memory();
	if (*ret && (*ret)->settled && (*ret)->is_anonymous)
		*ret = NULL;
	return NULL;
}

/* The kernel reports a mapping only for the process that made it. */
static struct symv_error *share_mapping(struct journal *journal, struct process *maker, struct code_range range,
					struct event event)
{
	bool is_alone = true;
	for (size_t i = 0; i < journal->processes.process_of_pid.capacity; i++) {
		struct process *other = process_table_slot(&journal->processes, i);
		if (!other || other == maker || other->exited_ns || other->sharing != maker->sharing)
			continue;
		is_alone = false;
		if (!process_add_range(other, range))
			return error_no_memory();
		event.pid = event.tid = other->pid;
		TRY(event_emit(journal->sink, &event));
	}
	if (is_alone)
		maker->sharing = 0;
	return NULL;
}

/* The first one counts, since a program that has its own interpreter does not run that of a library. */
static void note_interpreter(struct process *process, const struct code_range *range)
{
	char refusal[INTERPRETER_REFUSAL_SIZE];
	const struct tracked_file *file = range->file;
	if (!process->interpreter && file && file->settled &&
	    (unwind_tables_have_interpreter(file->tables) || interpreter_is_too_old(file->name, refusal)))
		process->interpreter = code_range_middle(range);
}

static struct symv_error *add_mapping(struct journal *journal, struct process *process, struct change *change)
{
	const struct tracked_file *file;
	TRY(file_of(journal, change, &file));
	struct event_mapping *mapping = &change->event.mapping;
	mapping->object = file ? file->id : OBJECT_NONE;
	struct code_range range = { .start = mapping->start,
				    .end = mapping->start + mapping->size,
				    .offset = mapping->offset.value,
				    .file = file,
				    .mapped_ns = change->event.time_ns };
	if (!process_add_range(process, range))
		return error_no_memory();
	if (process->sharing)
		TRY(share_mapping(journal, process, range, change->event));

	enum live_mapping_kind kind = live_mapping_kind(&change->mapping);
	note_interpreter(process, &range);
	if (kind == LIVE_MAPPING_VDSO)
		process->vdso = range.start;
	if (process->exec_phase == EXEC_ENDING)
		process->exec_phase = EXEC_DONE;
	else if (process->exec_phase == EXEC_MAPPING && kind == LIVE_MAPPING_VDSO)
		process->exec_phase = EXEC_ENDING;
	if (!file)
		TRY(begin_jit(journal, process, change->event.time_ns));
	if (!file && kind == LIVE_MAPPING_JITDUMP && process->jit)
		TRY(jit_files_add_dump(process, change));
	return event_emit(journal->sink, &change->event);
}

/* Until they are scanned again, no stack is unwound through what may have been replaced. */
static void forget_mappings(struct journal *journal)
{
	for (size_t i = 0; i < journal->processes.process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(&journal->processes, i);
		if (!process)
			continue;
		process->ranges.count = 0;
		process->sharing = 0; /* the exec that ended it may be lost */
	}
}

static struct symv_error *retire_ranges(struct journal *journal, struct process *process, const struct change *write)
{
	for (size_t i = 0; i < process->ranges.count; i++) {
		struct code_range *range = &process->ranges.items[i];
		int watch = range->file ? range->file->watch : 0;
		if (!watch || range->is_copy || (watch != write->overwritten && write->overwritten != ANY_WATCH))
			continue;
		const struct tracked_file *successor = file_table_successor(journal->fetcher->files, range->file);
		if (!successor)
			return error_no_memory();
		range->file = successor;
		process->has_overwritten_code = true;
		struct event_mapping mapping = { range->start,
						 range->end - range->start,
						 { range->offset },
						 successor->id,
						 .evidence = SYMV_EVIDENCE_CAPTURED };
		TRY(event_emit(journal->sink, &(struct event){ EVENT_MAP, process->pid, process->pid,
							       write->event.time_ns, .mapping = mapping }));
	}
	return NULL;
}

static struct symv_error *retire_file(struct journal *journal, const struct change *write)
{
	for (size_t i = 0; i < journal->processes.process_of_pid.capacity; i++) {
		struct process *process = process_table_slot(&journal->processes, i);
		if (process && !process->exited_ns)
			TRY(retire_ranges(journal, process, write));
	}
	return NULL;
}

struct symv_error *journal_apply(struct journal *journal, struct change *change)
{
	const struct event *event = &change->event;
	if (change->overwritten)
		return retire_file(journal, change);
	if (event->kind == EVENT_SCAN || event->kind == EVENT_EXEC ||
	    (event->kind == EVENT_FORK && event->pid == event->tid))
		return start_space(journal, change);
	if (event->kind == EVENT_GAP) {
		forget_mappings(journal);
		return event_emit(journal->sink, event);
	}
	struct process *process = process_table_find(&journal->processes, event->pid);
	if (!process)
		return NULL;
	switch (event->kind) {
	case EVENT_MAP:
		return add_mapping(journal, process, change);
	case EVENT_CONTAINER:
		return send_container(journal, process, change);
	case EVENT_EXIT:
		if (process_remove_thread(&journal->processes, process, event->tid))
			TRY(journal_end_process(journal, process, event->time_ns));
		break;
	default:
		if (!process_add_thread(&journal->processes, process, event->tid))
			return error_no_memory();
	}
	return event_emit(journal->sink, event);
}
