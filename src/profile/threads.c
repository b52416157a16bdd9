#include "profile/threads.h"

#include "base/time.h"

/* A recorder needs a moment to reach each thread when it starts, and again when it ends. */
#define SETTING_UP_NS (2 * NS_PER_SECOND)
#define IDLE_MARGIN_NS (NS_PER_SECOND / 10)

void thread_table_release(struct thread_table *table)
{
	free(table->processes.items);
	free(table->threads.items);
	free(table->waits.items);
	intern_release(&table->strings);
	intern_release(&table->process_keys);
	intern_release(&table->thread_keys);
}

void thread_table_start(struct thread_table *table, const struct timeline *timeline)
{
	table->timeline = timeline;
	memset(table->cache, 0, sizeof(table->cache));
}

static uint32_t number_process(struct thread_table *table, uint32_t pid, uint64_t time_ns, const char *comm,
			       const struct timeline_thread *seen)
{
	uint32_t name = intern(&table->strings, span_of_string(comm));
	uint32_t cgroup = intern(&table->strings, span_of_string(seen->cgroup));
	if (name == INTERN_NONE || cgroup == INTERN_NONE)
		return INTERN_NONE;
	const uint32_t key[] = { pid, name, cgroup, seen->inner_pid };
	uint32_t number = intern(&table->process_keys, span_of(key, sizeof(key)));
	const struct profile_process process = {
		.pid = pid,
		.inner_pid = seen->inner_pid,
		.comm = intern_string(&table->strings, name),
		.cgroup = intern_string(&table->strings, cgroup),
		.runtime = timeline_jit_runtime(table->timeline, pid, time_ns),
	};
	return number != table->processes.count || array_append(&table->processes, process) ? number : INTERN_NONE;
}

static uint32_t number_thread(struct thread_table *table, uint32_t process, uint32_t tid, const char *comm)
{
	uint32_t name = intern(&table->strings, span_of_string(comm));
	if (process == INTERN_NONE || name == INTERN_NONE)
		return INTERN_NONE;
	const uint32_t key[] = { process, tid, name };
	uint32_t number = intern(&table->thread_keys, span_of(key, sizeof(key)));
	const struct profile_thread thread = { .process = process,
					       .tid = tid,
					       .comm = intern_string(&table->strings, name) };
	if (number != table->threads.count)
		return number;
	return array_append(&table->waits, (struct thread_waits){ 0 }) && array_append(&table->threads, thread)
		       ? number
		       : INTERN_NONE;
}

const struct known_thread *thread_table_find(struct thread_table *table, uint32_t pid, uint32_t tid, uint64_t time_ns,
					     const char *comm)
{
	struct known_thread *slot = &table->cache[tid % THREAD_CACHE_SIZE];
	if (slot->pid == pid && slot->tid == tid && time_ns >= slot->from_ns && time_ns < slot->until_ns &&
	    (!comm || strcmp(comm, table->threads.items[slot->number].comm) == 0))
		return slot;
	struct timeline_thread seen = timeline_thread(table->timeline, pid, tid, time_ns);
	struct timeline_thread leader = pid == tid ? seen : timeline_thread(table->timeline, pid, pid, time_ns);
	comm = comm ?: seen.comm ?: tid == 0 ? "swapper" : "";
	uint32_t process = number_process(table, pid, time_ns, pid != tid && leader.comm ? leader.comm : comm, &seen);
	uint32_t number = number_thread(table, process, tid, comm);
	if (number == INTERN_NONE)
		return NULL;
	*slot = (struct known_thread){
		.from_ns = time_ns,
		.until_ns = MIN(seen.until_ns, leader.until_ns),
		.pid = pid,
		.tid = tid,
		.number = number,
		.is_selected = filter_selects_thread(table->filter, &table->processes.items[process],
						     &table->threads.items[number]),
	};
	return slot;
}

void thread_table_note_sample(struct thread_table *table, uint32_t number, const struct sample_head *head, bool is_wait)
{
	struct thread_waits *waits = &table->waits.items[number];
	if (!waits->unbroken.end_ns)
		waits->unbroken = (struct time_range){ head->time_ns, head->time_ns };
	waits->has_run |= !is_wait || head->time_ns > waits->unbroken.end_ns;
	waits->unbroken.end_ns = head->time_ns + head->period;
}

void thread_table_finish(struct thread_table *table, struct time_range selected)
{
	/* A recorder takes a while to start and to stop, in which it follows no thread. */
	struct time_range followed = { UINT64_MAX, 0 };
	for (size_t i = 0; i < table->threads.count; i++) {
		struct time_range unbroken = table->waits.items[i].unbroken;
		if (unbroken.end_ns)
			followed = (struct time_range){ MIN(followed.start_ns, unbroken.start_ns),
							MAX(followed.end_ns, unbroken.end_ns) };
	}
	if (followed.start_ns < selected.start_ns + SETTING_UP_NS)
		selected.start_ns = MAX(selected.start_ns, followed.start_ns);
	if (followed.end_ns + SETTING_UP_NS > selected.end_ns)
		selected.end_ns = MIN(selected.end_ns, followed.end_ns);
	for (size_t i = 0; i < table->threads.count; i++) {
		const struct thread_waits *waits = &table->waits.items[i];
		table->threads.items[i].is_idle = !waits->has_run &&
						  waits->unbroken.start_ns <= selected.start_ns + IDLE_MARGIN_NS &&
						  waits->unbroken.end_ns + IDLE_MARGIN_NS >= selected.end_ns;
	}
}
