#include "record/threads/thread.h"

#include "base/time.h"
#include "record/threads/waits.h"

#define OPEN_FD_LIMIT 512

struct thread *thread_find(const struct thread_tracker *tracker, uint32_t tid)
{
	uint64_t index = map_get(&tracker->thread_of_tid, tid);
	return index == MAP_ABSENT ? NULL : tracker->threads.items[index];
}

/* The idle task and those of other pid namespaces have the number zero, and one that has been reaped has none. */
static bool is_recorded(const struct thread_tracker *tracker, uint32_t pid, uint32_t tid)
{
	return tid != 0 && tid != UINT32_MAX && pid != UINT32_MAX && pid != tracker->own_pid &&
	       !target_leaves_out(tracker->options.target, pid);
}

struct thread *thread_add(struct thread_tracker *tracker, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	if (!is_recorded(tracker, pid, tid))
		return NULL;
	auto_free struct thread *thread = malloc(sizeof(*thread));
	size_t index = tracker->threads.count;
	if (!thread || !array_reserve(&tracker->threads, index + 1) || !map_put(&tracker->thread_of_tid, tid, index))
		return NULL;
	*thread = (struct thread){
		.pid = pid,
		.tid = tid,
		.index = index,
		.times_fd = -1,
		.seen_ns = time_ns,
		.may_have_used_more = tracker->is_polling,
	};
	return tracker->threads.items[tracker->threads.count++] = take_ptr(thread);
}

void thread_remove(struct thread_tracker *tracker, struct thread *thread)
{
	struct thread *last = tracker->threads.items[--tracker->threads.count];
	tracker->threads.items[last->index = thread->index] = last;
	map_slot_for(&tracker->thread_of_tid, last->tid)->value = last->index;
	map_remove(&tracker->thread_of_tid, thread->tid);
	if (thread->kernel_tid)
		map_remove(&tracker->tid_of_kernel_tid, thread->kernel_tid);
	tracker->open_fds -= thread->times_fd >= 0;
	close_scoped(&thread->times_fd);
	wait_drop(&thread->wait);
	wait_drop(&thread->glimpse);
	free(thread);
}

bool thread_read_times(struct thread_tracker *tracker, struct thread *thread)
{
	auto_close int opened = -1;
	if (thread->times_fd < 0) {
		auto_close int folder = live_thread_open(tracker->options.procfs, thread->pid, thread->tid);
		opened = live_run_times_open(folder);
	}
	if (opened >= 0 && tracker->open_fds < OPEN_FD_LIMIT) {
		thread->times_fd = take_fd(&opened);
		tracker->open_fds++;
	}
	bool was_read = live_run_times_read(opened >= 0 ? opened : thread->times_fd, &thread->fresh.times);
	thread->fresh.time_ns = was_read ? monotonic_ns() : 0;
	return was_read;
}

struct listing {
	struct thread_tracker *tracker;
	uint32_t pid;
	uint64_t time_ns;
};

static struct symv_error *add_listed(void *context, uint32_t tid, const char *comm)
{
	const struct listing *listing = context;
	(void)comm;
	if (!thread_find(listing->tracker, tid))
		thread_add(listing->tracker, listing->pid, tid, listing->time_ns);
	return NULL;
}

struct symv_error *threads_list(struct thread_tracker *tracker, uint64_t time_ns)
{
	const struct live_procfs *procfs = tracker->options.procfs;
	struct record_target target = *tracker->options.target;
	if (target.kind == TARGET_COMMAND)
		target.kind = TARGET_PIDS;
	auto_array struct id_list pids = { 0 };
	TRY(target_list_processes(&target, procfs, &pids));
	for (size_t i = 0; i < pids.count; i++) {
		auto_close int process = live_process_open(procfs, pids.items[i]);
		struct listing listing = { .tracker = tracker, .pid = pids.items[i], .time_ns = time_ns };
		/* One that we may not read has no events either. */
		if (process >= 0 && (!target_is_tasks(&target) || live_may_read(process)))
			TRY(live_visit_threads(procfs, process, add_listed, &listing));
	}
	return NULL;
}

void threads_remove_outsiders(struct thread_tracker *tracker)
{
	const struct record_target *target = tracker->options.target;
	if (target->kind != TARGET_CGROUP)
		return;
	auto_array struct id_list pids = { 0 };
	scoped(map_release) struct map members = { 0 };
	auto_error struct symv_error *err = target_list_processes(target, tracker->options.procfs, &pids);
	for (size_t i = 0; i < pids.count; i++)
		if (!map_put(&members, pids.items[i], 0))
			return;
	for (size_t i = tracker->threads.count; !err && i-- > 0;)
		if (map_get(&members, tracker->threads.items[i]->pid) == MAP_ABSENT)
			thread_remove(tracker, tracker->threads.items[i]);
}
