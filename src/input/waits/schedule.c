#include "input/waits/schedule.h"

#include "base/containers/sort_by_member.h"

enum entry_kind {
	ENTRY_SWITCH,
	ENTRY_LAST_SWITCH, /* of a thread that has ended */
	ENTRY_SWITCH_IN,
	ENTRY_WAKEUP,
	ENTRY_LOSS,
};

/* A tracepoint's fields hold the kernel's own tids, and a sample those of the recorder's pid namespace. */
struct schedule_entry {
	uint64_t time_ns;
	uint64_t end_ns; /* of a loss */
	const char *comm;
	uint32_t cpu;
	uint32_t sample_pid;
	uint32_t sample_tid;
	uint32_t stopped;
	uint32_t started;
	uint8_t kind;  /* enum entry_kind */
	uint8_t state; /* enum wait_state; for a wakeup, WAIT_UNKNOWN if an interrupt did it */
};

enum {
	IDLE_TID = 0,
	TASK_STATE_BITS = 0xff, /* a higher one marks preemption */
	TASK_UNINTERRUPTIBLE = 0x2,
	TASK_ENDED = 0x70,    /* which of these means it depends on the kernel */
	TASK_NO_LOAD = 0x400, /* with TASK_UNINTERRUPTIBLE, an idle kernel thread before Linux 4.14 */
	IN_INTERRUPT = 0x08 | 0x10 | 0x40,
};

void schedule_release(struct schedule *schedule)
{
	free(schedule->entries.items);
	free(schedule->known.items);
}

static struct symv_error *add_entry(struct schedule *schedule, struct schedule_entry entry)
{
	return array_append(&schedule->entries, entry) ? NULL : error_no_memory();
}

static enum wait_state state_after_switch(uint64_t state)
{
	if (!(state & TASK_STATE_BITS))
		return WAIT_RUNNABLE;
	return (state & (TASK_UNINTERRUPTIBLE | TASK_NO_LOAD)) == TASK_UNINTERRUPTIBLE ? WAIT_IO : WAIT_SLEEPING;
}

/* NULL without memory. */
static const struct scheduler_fields *fields_of(struct schedule *schedule, const struct trace_format *format,
						bool is_switch)
{
	for (size_t i = 0; i < schedule->known.count; i++) {
		if (schedule->known.items[i].format == format)
			return &schedule->known.items[i];
	}
	const struct scheduler_fields fields = {
		.format = format,
		.flags = trace_find_field(format->text, "common_flags"),
		.stopped = trace_find_field(format->text, "prev_pid"),
		.state = trace_find_field(format->text, "prev_state"),
		.started = trace_find_field(format->text, is_switch ? "next_pid" : "pid"),
	};
	return array_append(&schedule->known, fields) ? &schedule->known.items[schedule->known.count - 1] : NULL;
}

struct symv_error *schedule_add_event(struct schedule *schedule, const struct sample_head *head, const char *comm,
				      const struct trace_format *format, struct span record)
{
	/* sched_wakeup can fire on the woken thread's CPU, so only sched_waking tells who did it. */
	bool is_switch = strcmp(format->name, "sched_switch") == 0;
	if (!is_switch && strcmp(format->name, "sched_waking") != 0)
		return NULL;
	const struct scheduler_fields *fields = fields_of(schedule, format, is_switch);
	if (!fields)
		return error_no_memory();
	bool big_endian = schedule->big_endian;
	uint64_t task_state = trace_field_value(&fields->state, record, big_endian);
	bool in_interrupt = trace_field_value(&fields->flags, record, big_endian) & IN_INTERRUPT;
	enum wait_state state = is_switch      ? state_after_switch(task_state)
				: in_interrupt ? WAIT_UNKNOWN
					       : WAIT_SLEEPING;
	return add_entry(schedule, (struct schedule_entry){
					   .time_ns = head->time_ns,
					   .comm = comm,
					   .cpu = head->cpu,
					   .sample_pid = head->pid,
					   .sample_tid = head->tid,
					   .stopped = (uint32_t)trace_field_value(&fields->stopped, record, big_endian),
					   .started = (uint32_t)trace_field_value(&fields->started, record, big_endian),
					   .kind = !is_switch                ? ENTRY_WAKEUP
						   : task_state & TASK_ENDED ? ENTRY_LAST_SWITCH
									     : ENTRY_SWITCH,
					   .state = (uint8_t)state,
				   });
}

struct symv_error *schedule_add_switch_in(struct schedule *schedule, uint64_t time_ns, uint32_t tid)
{
	schedule->has_switch_records = true;
	return add_entry(schedule,
			 (struct schedule_entry){ .time_ns = time_ns, .sample_tid = tid, .kind = ENTRY_SWITCH_IN });
}

struct symv_error *schedule_add_loss(struct schedule *schedule, uint64_t start_ns, uint64_t end_ns)
{
	return add_entry(schedule,
			 (struct schedule_entry){ .time_ns = start_ns, .end_ns = end_ns, .kind = ENTRY_LOSS });
}

struct prover {
	const struct schedule *schedule;
	proven_waits *waits;
	struct map open_by_thread;     /* the index of its wait */
	struct map open_by_sample_tid; /* the same, for switch records */
	struct map running_on_cpu;
	struct map partly_seen; /* the threads of which some switches were filtered out */
	uint64_t lost_until_ns;
};

static void prover_release(struct prover *prover)
{
	map_release(&prover->open_by_thread);
	map_release(&prover->open_by_sample_tid);
	map_release(&prover->running_on_cpu);
	map_release(&prover->partly_seen);
}

/* A loss may hide the end of a wait and the start of the next, which would then look like one. */
static void end_wait(struct prover *prover, struct map *open, uint32_t tid, uint64_t time_ns)
{
	uint64_t index = map_get(open, tid);
	if (index == MAP_ABSENT)
		return;
	map_remove(open, tid);
	struct proven_wait *wait = &prover->waits->items[index];
	if (wait->start_ns >= prover->lost_until_ns && time_ns > wait->start_ns)
		wait->length_ns = time_ns - wait->start_ns;
}

/* Each switch must stop the thread that the last one on its CPU started. */
static bool check_continuity(struct prover *prover, const struct schedule_entry *entry)
{
	uint64_t running = map_get(&prover->running_on_cpu, entry->cpu);
	bool is_broken = running != MAP_ABSENT && running != entry->stopped && entry->time_ns > prover->lost_until_ns;
	if (is_broken &&
	    !(map_put(&prover->partly_seen, running, 0) && map_put(&prover->partly_seen, entry->stopped, 0)))
		return false;
	return map_put(&prover->running_on_cpu, entry->cpu, entry->started);
}

static bool follow_switch(struct prover *prover, const struct schedule_entry *entry)
{
	if (!prover->schedule->has_switch_records) {
		end_wait(prover, &prover->open_by_thread, entry->started, entry->time_ns);
		if (!check_continuity(prover, entry))
			return false;
	}
	/* If it was in a wait, then it has run unseen. */
	map_remove(&prover->open_by_thread, entry->stopped);
	map_remove(&prover->open_by_sample_tid, entry->sample_tid);
	const struct proven_wait wait = {
		.start_ns = entry->time_ns, .cpu = entry->cpu, .thread = entry->stopped, .wait.state = entry->state
	};
	return entry->stopped == IDLE_TID || entry->kind == ENTRY_LAST_SWITCH ||
	       (map_put(&prover->open_by_thread, entry->stopped, prover->waits->count) &&
		map_put(&prover->open_by_sample_tid, entry->sample_tid, prover->waits->count) &&
		array_append(prover->waits, wait));
}

static void follow_wakeup(struct prover *prover, const struct schedule_entry *entry)
{
	uint64_t index = map_get(&prover->open_by_thread, entry->started);
	struct proven_wait *wait = index == MAP_ABSENT ? NULL : &prover->waits->items[index];
	if (wait && !wait->length_ns && wait->wait.state != WAIT_RUNNABLE && entry->state != WAIT_UNKNOWN) {
		wait->wait.waker_pid = entry->sample_pid;
		wait->wait.waker_tid = entry->sample_tid;
		wait->wait.waker_comm = entry->comm;
	}
}

/* Where no switch is missing, a thread that was not seen to run again waited until the recording ended. */
static void end_open_waits(struct prover *prover)
{
	const struct schedule *schedule = prover->schedule;
	struct map *open = schedule->has_switch_records ? &prover->open_by_sample_tid : &prover->open_by_thread;
	for (size_t i = 0; i < schedule->entries.count && !prover->partly_seen.count; i++) {
		const struct schedule_entry *entry = &schedule->entries.items[i];
		if (entry->kind == ENTRY_SWITCH)
			end_wait(prover, open, schedule->has_switch_records ? entry->sample_tid : entry->stopped,
				 schedule->end_ns);
	}
}

struct symv_error *schedule_prove_waits(struct schedule *schedule, proven_waits *ret)
{
	if (schedule->misses_cpus && !schedule->has_switch_records)
		return NULL;
	if (!array_sort_by_member(&schedule->entries, time_ns))
		return error_no_memory();
	scoped(prover_release) struct prover prover = { .schedule = schedule, .waits = ret };
	for (size_t i = 0; i < schedule->entries.count; i++) {
		const struct schedule_entry *entry = &schedule->entries.items[i];
		if (entry->kind == ENTRY_LOSS)
			prover.lost_until_ns = MAX(prover.lost_until_ns, entry->end_ns);
		else if (entry->kind == ENTRY_SWITCH_IN)
			end_wait(&prover, &prover.open_by_sample_tid, entry->sample_tid, entry->time_ns);
		else if (entry->kind == ENTRY_WAKEUP)
			follow_wakeup(&prover, entry);
		else if (!follow_switch(&prover, entry))
			return error_no_memory();
	}
	end_open_waits(&prover);
	for (size_t i = 0; i < ret->count; i++) {
		if (map_get(&prover.partly_seen, ret->items[i].thread) != MAP_ABSENT)
			ret->items[i].length_ns = 0;
	}
	return NULL;
}
