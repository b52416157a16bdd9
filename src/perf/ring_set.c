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
		close(set->events.items[i].fd);
	for (size_t i = 0; i < set->witnesses.count; i++)
		close_scoped(&set->witnesses.items[i]);
	free(set->witnesses.items);
	release_rings(set);
	free(set->events.items);
	free(set->attrs.items);
	free(set->rings);
	free(set->polls);
	free(set->cpus.items);
	*set = (struct ring_set){ 0 };
}

/* A ring belongs to an idle event of our main thread, since the event of a task that has exited cannot be waited on. */
static struct symv_error *map_rings(struct ring_set *set, size_t size, const struct ring_request *request)
{
	struct perf_event_attr owner = perf_side_band_attr();
	owner.disabled = 1;
	if (!request->wakes_at_once)
		owner.wakeup_watermark = (uint32_t)(size / 4);
	for (size_t i = 0; i < set->cpus.count; i++) {
		int fd = perf_open(&owner, getpid(), set->cpus.items[i], 0);
		if (fd < 0)
			return perf_open_error(-fd, request->purpose ?: "record");
		set->polls[i].fd = fd;
		TRY(perf_ring_map(&set->rings[i], fd, size));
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
	size_t shrink_limit = request->keeps_size ? 1 : SHRINK_LIMIT;
	for (size_t shrink = 1; shrink < shrink_limit && set->cpus.count > FULL_SIZE_CPU_COUNT * shrink; shrink *= 2)
		size /= 2;
	/* All shrink together, or the first CPUs would use up the lockable memory. */
	for (;; size /= 2) {
		struct symv_error *err = map_rings(set, size, request);
		if (!err || size <= LEAST_RING_SIZE ||
		    (symv_error_errno(err) != EPERM && symv_error_errno(err) != ENOMEM))
			return err;
		symv_error_destroy(err);
		release_rings(set);
	}
}

/* Zero or an errno, as for the next ones. */
static int open_event(struct ring_set *set, struct perf_event_attr *attr, size_t ring, pid_t pid, unsigned long flags)
{
	auto_close int fd = perf_open(attr, pid, set->cpus.items[ring], flags);
	if (fd < 0)
		return -fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, set->polls[ring].fd))
		return errno;
	if (!array_append(&set->events, (struct ring_event){ fd, (uint32_t)ring }))
		return ENOMEM;
	take_fd(&fd);
	return 0;
}

static int open_cpu_event(struct ring_set *set, struct perf_event_attr *attr, size_t ring)
{
	return open_event(set, attr, ring, set->cgroup, set->cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP);
}

static int attach_task(struct ring_set *set, pid_t tid)
{
	int errnum = 0;
	for (size_t ring = 0; ring < set->cpus.count && !errnum; ring++)
		for (size_t i = 0; i < set->attrs.count && !errnum; i++)
			errnum = open_event(set, &set->attrs.items[i], ring, tid, 0);
	return errnum;
}

static void detach_cpu(struct ring_set *set, size_t ring)
{
	auto_close int witness = take_fd(&set->witnesses.items[ring]);
	size_t kept = 0;
	for (size_t i = 0; i < set->events.count; i++) {
		if (set->events.items[i].ring == ring)
			close(set->events.items[i].fd);
		else
			set->events.items[kept++] = set->events.items[i];
	}
	set->events.count = kept;
}

static int attach_cpu(struct ring_set *set, size_t ring)
{
	struct perf_event_attr idle = perf_side_band_attr();
	idle.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	int witness = perf_open(&idle, -1, set->cpus.items[ring], 0);
	if (witness < 0)
		return -witness;
	set->has_fine_clock |= perf_has_fine_clock(witness);
	set->witnesses.items[ring] = witness;
	int errnum = 0;
	for (size_t i = 0; i < set->attrs.count && !errnum; i++)
		errnum = open_cpu_event(set, &set->attrs.items[i], ring);
	if (errnum)
		detach_cpu(set, ring);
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
	struct perf_event_attr attr = request->attr;
	attr.disabled = 1;
	attr.inherit = target->kind == TARGET_COMMAND || target->kind == TARGET_PIDS;
	attr.enable_on_exec = target->kind == TARGET_COMMAND;
	if (!array_append(&set->attrs, attr))
		return error_no_memory();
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
		return errnum ? perf_open_error(errnum, request->purpose ?: "record the whole machine") : NULL;
	}
}

struct symv_error *ring_set_open(const struct ring_request *request, struct ring_set *ret)
{
	scoped(ring_set_release) struct ring_set set = { .layout = perf_layout_of(&request->attr) };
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

int ring_set_add(struct ring_set *set, const struct perf_event_attr *attr)
{
	if (!array_append(&set->attrs, *attr))
		return ENOMEM;
	int errnum = 0;
	for (size_t i = 0; i < set->witnesses.count && !errnum; i++)
		if (set->witnesses.items[i] >= 0)
			errnum = open_cpu_event(set, &set->attrs.items[set->attrs.count - 1], i);
	return errnum;
}

void ring_set_enable(const struct ring_set *set, const struct record_target *target)
{
	for (size_t i = 0; i < set->events.count && target->kind != TARGET_COMMAND; i++)
		ioctl(set->events.items[i].fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ring_set_disable(const struct ring_set *set)
{
	for (size_t i = 0; i < set->events.count; i++)
		ioctl(set->events.items[i].fd, PERF_EVENT_IOC_DISABLE, 0);
}

static bool is_watched(const struct ring_set *set, size_t ring)
{
	int witness = set->witnesses.items[ring];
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
			ioctl(set->events.items[k].fd, PERF_EVENT_IOC_ENABLE, 0);
		has_missed |= errnum != ENODEV;
	}
	return has_missed ? since_ns : 0;
}

bool ring_set_has_backlog(const struct ring_set *set)
{
	for (size_t i = 0; i < set->cpus.count; i++)
		if (perf_ring_backlog(&set->rings[i]))
			return true;
	return false;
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
