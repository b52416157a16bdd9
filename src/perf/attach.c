#include "perf/attach.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/time.h"

#define LEAST_SAMPLES_IN_RING 16
#define ROUND_LIMIT 8
#define CPU_CHECK_INTERVAL_NS (500 * NS_PER_MS)

struct attaching {
	struct ring_set *set;
	struct map attached; /* tids */
	struct id_list found;
};

bool target_leaves_out(const struct record_target *target, uint32_t pid)
{
	if (!target_is_tasks(target) || target->has_descendants)
		return false;
	for (size_t i = 0; i < target->pid_count; i++)
		if (target->pids[i] == pid)
			return false;
	return true;
}

struct symv_error *target_list_processes(const struct record_target *target, const struct live_procfs *procfs,
					 struct id_list *ret)
{
	if (target->kind == TARGET_MACHINE)
		return live_list_processes(procfs, ret);
	if (target->kind == TARGET_CGROUP)
		return live_list_cgroup(target->cgroup, ret);
	if (target->kind == TARGET_COMMAND)
		return NULL;
	for (size_t i = 0; i < target->pid_count; i++)
		if (!array_append(ret, target->pids[i]))
			return error_no_memory();
	return target->has_descendants ? live_add_descendants(procfs, ret) : NULL;
}

static bool is_for_cpu(const struct ring_source *source, int cpu)
{
	for (size_t i = 0; source->cpus && i < source->cpus->count; i++)
		if (source->cpus->items[i] == cpu)
			return true;
	return !source->cpus;
}

/* Where an event counts. */
struct place {
	size_t cpu_index;
	pid_t pid;
	unsigned long flags;
	uint32_t rank; /* above zero for a thread that may have inherited an event too; later ones are higher */
};

/* Zero or an errno, as for the next ones. */
static int open_event(struct ring_set *set, size_t index, const struct place *place, bool is_spare)
{
	struct ring_source *source = &set->sources.items[index];
	int cpu = set->cpus.items[place->cpu_index];
	if (!is_for_cpu(source, cpu))
		return 0;
	struct perf_event_attr attr = source->attr;
	size_t ring = place->cpu_index + (source->is_apart ? set->cpus.count : 0);
	bool is_idle = is_spare != source->uses_spares;
	attr.enable_on_exec &= !is_idle;
	if (is_spare) {
		size_t bearable = MIN(set->rings[ring].size / LEAST_SAMPLES_IN_RING, (size_t)PERF_STACK_BYTES_LIMIT);
		attr.sample_stack_user = MAX(attr.sample_stack_user, (uint32_t)bearable);
	}
	auto_close int fd = perf_open(&attr, place->pid, cpu, place->flags);
	if (fd < 0)
		return -fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, set->polls[ring].fd))
		return errno;
	if (source->program && !is_spare && ioctl(fd, PERF_EVENT_IOC_SET_BPF, source->program))
		return errno;
	uint64_t id;
	if (source->attr.sample_type & PERF_SAMPLE_IDENTIFIER) {
		if (ioctl(fd, PERF_EVENT_IOC_ID, &id))
			return errno;
		if (!map_put(&set->source_of_id, id, (uint64_t)place->rank << 32 | index))
			return ENOMEM;
	}
	struct ring_event event = { .fd = fd,
				    .cpu_index = (uint32_t)place->cpu_index,
				    .source = (uint32_t)index,
				    .is_spare = is_spare,
				    .is_idle = is_idle };
	if (!array_append(&set->events, event))
		return ENOMEM;
	take_fd(&fd);
	return 0;
}

static int open_events(struct ring_set *set, const struct place *place)
{
	int errnum = 0;
	for (size_t i = 0; i < set->sources.count && !errnum; i++) {
		errnum = open_event(set, i, place, false);
		if (!errnum && set->sources.items[i].has_spares)
			errnum = open_event(set, i, place, true);
	}
	return errnum;
}

static int attach_task(struct ring_set *set, uint32_t tid, uint32_t rank)
{
	int errnum = 0;
	for (size_t i = 0; i < set->cpus.count && !errnum; i++)
		errnum = open_events(set, &(struct place){ .cpu_index = i, .pid = (pid_t)tid, .rank = rank });
	return errnum;
}

static struct place whole_cpu(const struct ring_set *set, size_t index)
{
	return (struct place){ .cpu_index = index,
			       .pid = set->cgroup,
			       .flags = set->cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP };
}

static void detach_cpu(struct ring_set *set, size_t index)
{
	auto_close int witness = take_fd(&set->witnesses.items[index]);
	size_t kept = 0;
	for (size_t i = 0; i < set->events.count; i++) {
		if (set->events.items[i].cpu_index == index)
			close(set->events.items[i].fd);
		else
			set->events.items[kept++] = set->events.items[i];
	}
	set->events.count = kept;
}

static int attach_cpu(struct ring_set *set, size_t index)
{
	struct perf_event_attr idle = perf_side_band_attr();
	idle.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	int witness = perf_open(&idle, -1, set->cpus.items[index], 0);
	if (witness < 0)
		return -witness;
	set->has_fine_clock |= perf_has_fine_clock(witness);
	set->witnesses.items[index] = witness;
	struct place place = whole_cpu(set, index);
	int errnum = open_events(set, &place);
	if (errnum)
		detach_cpu(set, index);
	return errnum;
}

static int attach_cpus(struct ring_set *set, int cgroup)
{
	set->cgroup = cgroup;
	set->checked_ns = monotonic_ns();
	bool has_any = false;
	for (size_t i = 0; i < set->cpus.count; i++) {
		if (!array_append(&set->witnesses, -1))
			return ENOMEM;
		int errnum = attach_cpu(set, i);
		if (errnum && errnum != ENODEV) /* it is offline */
			return errnum;
		has_any |= !errnum;
	}
	return has_any ? 0 : ENODEV;
}

static struct symv_error *note_thread(void *context, uint32_t tid, const char *comm)
{
	struct attaching *attaching = context;
	(void)comm;
	if (map_get(&attaching->attached, tid) != MAP_ABSENT)
		return NULL;
	return map_put(&attaching->attached, tid, 0) && array_append(&attaching->found, tid) ? NULL : error_no_memory();
}

/* Leaves the threads that are new to us in `found`. A descendant that we may not read is left out. */
static struct symv_error *find_threads(struct attaching *attaching, const struct ring_request *request, bool is_first)
{
	auto_array struct id_list pids = { 0 };
	TRY(target_list_processes(request->target, request->procfs, &pids));
	attaching->found.count = 0;
	for (size_t i = 0; i < pids.count; i++) {
		bool is_named = i < request->target->pid_count;
		auto_close int process = live_process_open(request->procfs, pids.items[i]);
		if (process < 0 && is_named && is_first)
			return live_process_error(-process, pids.items[i]);
		if (process >= 0 && (is_named || live_may_read(process)))
			TRY(live_visit_threads(request->procfs, process, note_thread, attaching));
	}
	return NULL;
}

/* A thread that is listed before any event is open cannot have inherited one. Later rounds catch those that start. */
static struct symv_error *attach_processes(struct attaching *attaching, const struct ring_request *request)
{
	uint32_t rank = 0;
	for (size_t round = 0; round < ROUND_LIMIT && (round == 0 || attaching->found.count); round++) {
		TRY(find_threads(attaching, request, round == 0));
		for (size_t i = 0; i < attaching->found.count; i++) {
			uint32_t tid = attaching->found.items[i];
			int errnum = attach_task(attaching->set, tid, round ? ++rank : 0);
			if (errnum && errnum != ESRCH)
				return error_context(perf_open_error(errnum, "record it"), "process %u", tid);
		}
	}
	return NULL;
}

static void attaching_release(struct attaching *attaching)
{
	map_release(&attaching->attached);
	free(attaching->found.items);
}

static struct symv_error *cgroup_error(int errnum)
{
	struct symv_error *err = perf_open_error(errnum, "record the cgroup");
	if (errnum != ENOENT)
		return err;
	return error_remedy(err,
			    "it lacks the perf_event controller, which comes with enabling any other in the root's "
			    "cgroup.subtree_control; or use -a, and report --cgroup");
}

/* Before Linux 5.13, child processes inherit whatever threads do. */
static bool can_inherit_to_threads_alone(void)
{
	struct perf_event_attr attr = perf_side_band_attr();
	attr.disabled = attr.inherit = attr.inherit_thread = 1;
	auto_close int fd = perf_open(&attr, 0, -1, 0);
	return fd >= 0;
}

struct symv_error *ring_set_attach(struct ring_set *set, const struct ring_request *request)
{
	const struct record_target *target = request->target;
	bool only_threads = target_is_tasks(target) && !target->has_descendants && can_inherit_to_threads_alone();
	for (size_t i = 0; i < set->sources.count; i++) {
		struct ring_source *source = &set->sources.items[i];
		source->attr.disabled = 1;
		source->attr.inherit = target_is_tasks(target);
		source->attr.inherit_thread = only_threads;
		source->attr.enable_on_exec = target->kind == TARGET_COMMAND && !source->starts_off;
	}
	scoped(attaching_release) struct attaching attaching = { set };
	int errnum;
	switch (target->kind) {
	case TARGET_COMMAND:
		errnum = attach_task(set, target->pids[0], 0);
		return errnum ? perf_open_error(errnum, "record the command") : NULL;
	case TARGET_PIDS:
		return attach_processes(&attaching, request);
	case TARGET_CGROUP:
		errnum = attach_cpus(set, target->cgroup);
		return errnum ? cgroup_error(errnum) : NULL;
	default:
		errnum = attach_cpus(set, -1);
		return errnum ? perf_open_error(errnum, request->purpose ?: "record the whole machine") : NULL;
	}
}

int ring_set_add(struct ring_set *set, const struct perf_event_attr *attr)
{
	if (!array_append(&set->sources, (struct ring_source){ *attr }))
		return ENOMEM;
	int errnum = 0;
	for (size_t i = 0; i < set->witnesses.count && !errnum; i++) {
		struct place place = whole_cpu(set, i);
		if (set->witnesses.items[i] >= 0)
			errnum = open_event(set, set->sources.count - 1, &place, false);
	}
	return errnum;
}

static bool is_watched(const struct ring_set *set, size_t index)
{
	int witness = set->witnesses.items[index];
	return witness >= 0 && (!set->has_fine_clock || perf_time_runs(witness));
}

bool ring_set_misses_cpus(const struct ring_set *set)
{
	auto_array struct cpu_list online = { 0 };
	auto_error struct symv_error *unread = perf_list_cpus("online", &online);
	size_t heard = 0;
	for (size_t i = 0; i < set->witnesses.count && heard < online.count; i++)
		heard += set->cpus.items[i] == online.items[heard] && is_watched(set, i);
	return !unread && heard < online.count;
}

uint64_t ring_set_follow_cpus(struct ring_set *set, bool at_once)
{
	uint64_t now_ns = monotonic_ns(), since_ns = set->checked_ns;
	if (!at_once && now_ns < since_ns + CPU_CHECK_INTERVAL_NS)
		return 0;
	set->checked_ns = now_ns;
	bool has_missed = false;
	for (size_t i = 0; i < set->witnesses.count; i++) {
		if (is_watched(set, i))
			continue;
		has_missed |= set->witnesses.items[i] >= 0;
		detach_cpu(set, i);
		size_t first_new = set->events.count;
		int errnum = attach_cpu(set, i);
		for (size_t k = first_new; k < set->events.count; k++)
			if (!set->events.items[k].is_idle &&
			    !set->sources.items[set->events.items[k].source].starts_off)
				ioctl(set->events.items[k].fd, PERF_EVENT_IOC_ENABLE, 0);
		has_missed |= errnum != ENODEV;
	}
	return has_missed ? since_ns : 0;
}
