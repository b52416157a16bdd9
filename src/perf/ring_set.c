#include "perf/ring_set.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/containers/map.h"
#include "base/time.h"

#define LEAST_RING_SIZE ((size_t)16 << 10)
#define FULL_SIZE_CPU_COUNT 16 /* beyond this, rings shrink, down to an eighth */
#define SHRINK_LIMIT 8
#define THREAD_ROUND_LIMIT 8
#define CPU_CHECK_INTERVAL_NS (500 * NS_PER_MS)

struct attaching {
	struct ring_set *set;
	struct map attached;
};

static void release_rings(struct ring_set *set)
{
	for (size_t i = 0; set->rings && set->polls && i < set->cpus.count; i++) {
		perf_ring_release(&set->rings[i]);
		auto_close int fd = take_fd(&set->polls[i].fd);
	}
}

void ring_set_release(struct ring_set *set)
{
	for (size_t i = 0; i < set->events.count; i++)
		close_scoped(&set->events.items[i]);
	for (size_t i = 0; i < set->witnesses.count; i++)
		close_scoped(&set->witnesses.items[i]);
	free(set->witnesses.items);
	release_rings(set);
	free(set->events.items);
	free(set->rings);
	free(set->polls);
	free(set->cpus.items);
	*set = (struct ring_set){ 0 };
}

/* A ring belongs to an idle event of our own, since the event of a task that has exited cannot be waited on. */
static struct symv_error *map_rings(struct ring_set *set, size_t size, bool wakes_at_once)
{
	struct perf_event_attr owner = perf_side_band_attr();
	owner.disabled = 1;
	if (!wakes_at_once)
		owner.wakeup_watermark = (uint32_t)(size / 4);
	for (size_t i = 0; i < set->cpus.count; i++) {
		int fd = perf_open(&owner, 0, set->cpus.items[i], 0);
		if (fd < 0)
			return perf_open_error(-fd, "record");
		set->polls[i].fd = fd;
		TRY(perf_ring_map(&set->rings[i], fd, size, size));
	}
	return NULL;
}

static struct symv_error *create_rings(struct ring_set *set, const struct ring_request *request)
{
	/* With those that are offline: they may come back. */
	TRY(perf_list_cpus("present", &set->cpus));
	set->rings = calloc(set->cpus.count, sizeof(*set->rings));
	set->polls = calloc(set->cpus.count + 1, sizeof(*set->polls));
	if (!set->rings || !set->polls)
		return error_no_memory();
	for (size_t i = 0; i <= set->cpus.count; i++)
		set->polls[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	size_t size = request->ring_size;
	for (size_t shrink = 1; shrink < SHRINK_LIMIT && set->cpus.count > FULL_SIZE_CPU_COUNT * shrink; shrink *= 2)
		size /= 2;
	/* All shrink together, or the first CPUs would use up the lockable memory. */
	for (;; size /= 2) {
		struct symv_error *err = map_rings(set, size, request->wakes_at_once);
		if (!err || size <= LEAST_RING_SIZE ||
		    (symv_error_errno(err) != EPERM && symv_error_errno(err) != ENOMEM))
			return err;
		symv_error_destroy(err);
		release_rings(set);
	}
}

/* A descriptor, or a negative errno. */
static int open_event(struct ring_set *set, size_t index, pid_t pid, unsigned long flags)
{
	auto_close int fd = perf_open(&set->attr, pid, set->cpus.items[index], flags);
	if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, set->polls[index].fd))
		return -errno;
	return take_fd(&fd);
}

/* Zero or an errno, as for the next two. */
static int attach_task(struct ring_set *set, pid_t tid)
{
	for (size_t i = 0; i < set->cpus.count; i++) {
		auto_close int fd = open_event(set, i, tid, 0);
		if (fd < 0)
			return -fd;
		if (!array_append(&set->events, fd))
			return ENOMEM;
		take_fd(&fd);
	}
	return 0;
}

static int attach_cpu(struct ring_set *set, size_t index)
{
	struct perf_event_attr idle = perf_side_band_attr();
	idle.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	auto_close int witness = perf_open(&idle, -1, set->cpus.items[index], 0);
	if (witness < 0)
		return -witness;
	int fd = open_event(set, index, set->cgroup, set->cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP);
	if (fd < 0)
		return -fd;
	set->has_fine_clock |= perf_has_fine_clock(witness);
	set->events.items[index] = fd;
	set->witnesses.items[index] = take_fd(&witness);
	return 0;
}

static int attach_cpus(struct ring_set *set, int cgroup)
{
	set->cgroup = cgroup;
	set->checked_ns = monotonic_ns();
	bool has_any = false;
	for (size_t i = 0; i < set->cpus.count; i++) {
		if (!array_append(&set->events, -1) || !array_append(&set->witnesses, -1))
			return ENOMEM;
		int errnum = attach_cpu(set, i);
		if (errnum && errnum != ENODEV) /* it is offline */
			return errnum;
		has_any |= !errnum;
	}
	return has_any ? 0 : ENODEV;
}

static struct symv_error *attach_thread(void *context, uint32_t tid, const char *comm)
{
	struct attaching *attaching = context;
	(void)comm;
	if (map_get(&attaching->attached, tid) != MAP_ABSENT)
		return NULL;
	int errnum = attach_task(attaching->set, (pid_t)tid);
	if (errnum && errnum != ESRCH)
		return error_context(perf_open_error(errnum, "record it"), "process %u", tid);
	return map_put(&attaching->attached, tid, 0) ? NULL : error_no_memory();
}

static struct symv_error *attach_processes(struct attaching *attaching, const struct ring_request *request)
{
	const struct record_target *target = request->target;
	for (size_t i = 0; i < target->pid_count; i++) {
		auto_close int process = live_process_open(request->procfs, target->pids[i]);
		if (process < 0)
			return live_process_error(-process, target->pids[i]);
		size_t rounds = request->misses_no_thread ? THREAD_ROUND_LIMIT : 1;
		for (size_t before = SIZE_MAX; rounds && before != attaching->attached.count; rounds--) {
			before = attaching->attached.count;
			TRY(live_visit_threads(request->procfs, process, attach_thread, attaching));
		}
	}
	return NULL;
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

static struct symv_error *attach_target(struct attaching *attaching, const struct ring_request *request)
{
	const struct record_target *target = request->target;
	struct ring_set *set = attaching->set;
	set->attr.disabled = 1;
	set->attr.inherit = target->kind == TARGET_COMMAND || target->kind == TARGET_PIDS;
	set->attr.enable_on_exec = target->kind == TARGET_COMMAND;
	int errnum;
	switch (target->kind) {
	case TARGET_COMMAND:
		errnum = attach_task(set, (pid_t)target->pids[0]);
		return errnum ? perf_open_error(errnum, "record the command") : NULL;
	case TARGET_PIDS:
		return attach_processes(attaching, request);
	case TARGET_CGROUP:
		errnum = attach_cpus(set, target->cgroup);
		return errnum ? cgroup_error(errnum) : NULL;
	default:
		errnum = attach_cpus(set, -1);
		return errnum ? perf_open_error(errnum, "record the whole machine") : NULL;
	}
}

struct symv_error *ring_set_open(const struct ring_request *request, struct ring_set *ret)
{
	scoped(ring_set_release) struct ring_set set = { request->attr, perf_layout_of(&request->attr) };
	TRY(create_rings(&set, request));
	struct attaching attaching = { &set };
	struct symv_error *err = attach_target(&attaching, request);
	map_release(&attaching.attached);
	if (err)
		return err;
	*ret = set;
	set = (struct ring_set){ 0 };
	return NULL;
}

void ring_set_enable(const struct ring_set *set, const struct record_target *target)
{
	for (size_t i = 0; i < set->events.count && target->kind != TARGET_COMMAND; i++)
		ioctl(set->events.items[i], PERF_EVENT_IOC_ENABLE, 0);
}

void ring_set_disable(const struct ring_set *set)
{
	for (size_t i = 0; i < set->events.count; i++)
		ioctl(set->events.items[i], PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t ring_set_follow_cpus(struct ring_set *set, bool at_once)
{
	uint64_t now_ns = monotonic_ns(), since_ns = set->checked_ns;
	if (!at_once && now_ns < since_ns + CPU_CHECK_INTERVAL_NS)
		return 0;
	set->checked_ns = now_ns;
	bool has_missed = false;
	for (size_t i = 0; i < set->witnesses.count; i++) {
		int *witness = &set->witnesses.items[i];
		if (*witness >= 0 && (!set->has_fine_clock || perf_time_runs(*witness)))
			continue;
		has_missed |= *witness >= 0;
		auto_close int dead_witness = take_fd(witness);
		auto_close int dead_event = take_fd(&set->events.items[i]);
		int errnum = attach_cpu(set, i);
		if (!errnum)
			ioctl(set->events.items[i], PERF_EVENT_IOC_ENABLE, 0);
		has_missed |= errnum != ENODEV;
	}
	return has_missed ? since_ns : 0;
}

void ring_set_wait(struct ring_set *set, int bell, int timeout_ms)
{
	set->polls[set->cpus.count].fd = bell;
	poll(set->polls, set->cpus.count + 1, timeout_ms);
}

struct perf_ring *ring_set_earliest(struct ring_set *set, uint64_t until_ns, struct span *ret)
{
	struct perf_ring *earliest = NULL;
	for (size_t i = 0; i < set->cpus.count; i++) {
		struct span record;
		struct perf_header header;
		struct perf_origin origin;
		if (!perf_ring_peek(&set->rings[i], &record))
			continue;
		/* A loss began right after the ring's previous record, whenever it is reported. */
		if (!perf_origin_decode(&set->layout, record, &header, &origin) || header.type == PERF_RECORD_LOST)
			origin.time_ns = 0;
		if (origin.time_ns <= until_ns) {
			until_ns = origin.time_ns;
			earliest = &set->rings[i];
			*ret = record;
		}
	}
	return earliest;
}
