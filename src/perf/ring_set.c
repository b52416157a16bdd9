#include "perf/ring_set.h"

#include <errno.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "base/time.h"
#include "perf/attach.h"

#define LEAST_RING_SIZE ((size_t)16 << 10)
#define FULL_SIZE_CPU_COUNT 16 /* beyond this, rings shrink, down to an eighth */
#define SHRINK_LIMIT 8
/* What is known of a thread's events expires, since its number can go to another. */
#define RANK_LIFE_S 10
#define RANKED_THREAD_LIMIT 65536

static void release_rings(struct ring_set *set)
{
	for (size_t i = 0; set->rings && set->polls && i < set->ring_count; i++) {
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
	free(set->sources.items);
	map_release(&set->source_of_id);
	map_release(&set->rank_of_tid);
	free(set->rings);
	free(set->polls);
	free(set->cpus.items);
	*set = (struct ring_set){ 0 };
}

/* A ring belongs to an idle event of our main thread, since the event of a task that has exited cannot be waited on. */
static struct symv_error *map_rings(struct ring_set *set, size_t shrink, const struct ring_request *request)
{
	struct perf_event_attr owner = perf_side_band_attr();
	owner.disabled = 1;
	for (size_t i = 0; i < set->ring_count; i++) {
		size_t size = (i < set->cpus.count ? request->ring_size : request->apart_ring_size) / shrink;
		size = MAX(size, LEAST_RING_SIZE);
		if (!request->wakes_at_once)
			owner.wakeup_watermark = (uint32_t)(size / 4);
		int fd = perf_open(&owner, getpid(), set->cpus.items[i % set->cpus.count], 0);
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
	set->ring_count = set->cpus.count * (request->apart_ring_size ? 2 : 1);
	set->rings = calloc(set->ring_count, sizeof(*set->rings));
	set->polls = calloc(set->ring_count + 1, sizeof(*set->polls));
	if (!set->rings || !set->polls)
		return error_no_memory();
	for (size_t i = 0; i <= set->ring_count; i++)
		set->polls[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	size_t shrink = 1;
	while (!request->keeps_size && shrink < SHRINK_LIMIT && set->cpus.count > FULL_SIZE_CPU_COUNT * shrink)
		shrink *= 2;
	/* All shrink together, or the first CPUs would use up the lockable memory. */
	for (;; shrink *= 2) {
		struct symv_error *err = map_rings(set, shrink, request);
		if (!err || request->ring_size / shrink <= LEAST_RING_SIZE ||
		    (symv_error_errno(err) != EPERM && symv_error_errno(err) != ENOMEM))
			return err;
		symv_error_destroy(err);
		release_rings(set);
	}
}

struct symv_error *ring_set_open(const struct ring_request *request, struct ring_set *ret)
{
	scoped(ring_set_release) struct ring_set set = { .layout = perf_layout_of(&request->sources[0].attr) };
	for (size_t i = 0; i < request->source_count; i++)
		if (!array_append(&set.sources, request->sources[i]))
			return error_no_memory();
	TRY(create_rings(&set, request));
	TRY(ring_set_attach(&set, request));
	*ret = set;
	set = (struct ring_set){ 0 };
	return NULL;
}

void ring_set_enable(const struct ring_set *set, const struct record_target *target)
{
	for (size_t i = 0; i < set->events.count && target->kind != TARGET_COMMAND; i++)
		if (!set->events.items[i].is_idle && !set->sources.items[set->events.items[i].source].starts_off)
			ioctl(set->events.items[i].fd, PERF_EVENT_IOC_ENABLE, 0);
}

void ring_set_disable(const struct ring_set *set)
{
	for (size_t i = 0; i < set->events.count; i++)
		ioctl(set->events.items[i].fd, PERF_EVENT_IOC_DISABLE, 0);
}

void ring_set_switch(struct ring_set *set, size_t source, bool is_on)
{
	set->sources.items[source].starts_off = !is_on;
	for (size_t i = 0; i < set->events.count; i++)
		if (set->events.items[i].source == source && !set->events.items[i].is_idle)
			ioctl(set->events.items[i].fd, is_on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void ring_set_use_spares(struct ring_set *set, size_t source, bool uses_spares)
{
	set->sources.items[source].uses_spares = uses_spares;
	for (size_t i = 1; i < set->events.count; i++) {
		struct ring_event *spare = &set->events.items[i];
		struct ring_event *from = uses_spares ? spare - 1 : spare, *to = uses_spares ? spare : spare - 1;
		if (spare->source != source || !spare->is_spare || from->is_idle)
			continue;
		ioctl(from->fd, PERF_EVENT_IOC_DISABLE, 0);
		if (!set->sources.items[source].starts_off)
			ioctl(to->fd, PERF_EVENT_IOC_ENABLE, 0);
		from->is_idle = true;
		to->is_idle = false;
	}
}

bool ring_set_has_backlog(const struct ring_set *set)
{
	for (size_t i = 0; i < set->ring_count; i++)
		if (perf_ring_backlog(&set->rings[i]))
			return true;
	return false;
}

void ring_set_wait(struct ring_set *set, int bell, int timeout_ms)
{
	set->polls[set->ring_count].fd = bell;
	poll(set->polls, set->ring_count + 1, timeout_ms);
}

struct perf_ring *ring_set_earliest(struct ring_set *set, uint64_t until_ns, struct span *ret)
{
	struct perf_ring *earliest = NULL;
	for (size_t i = 0; i < set->ring_count; i++) {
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

/* Of a thread's events, those that were opened last are its own or a nearer ancestor's, and so are complete. */
static bool is_outranked(struct ring_set *set, const struct perf_origin *origin, uint32_t rank)
{
	uint64_t known = map_get(&set->rank_of_tid, origin->tid);
	uint32_t now_s = (uint32_t)(origin->time_ns / NS_PER_SECOND);
	if (known != MAP_ABSENT && known >> 32 > rank && now_s - (uint32_t)known < RANK_LIFE_S)
		return true;
	if (set->rank_of_tid.count == RANKED_THREAD_LIMIT)
		map_release(&set->rank_of_tid);
	return rank && !map_put(&set->rank_of_tid, origin->tid, (uint64_t)rank << 32 | now_s);
}

bool ring_set_source_of(struct ring_set *set, const struct perf_origin *origin, size_t *ret)
{
	uint64_t known = map_get(&set->source_of_id, origin->id);
	*ret = (uint32_t)known;
	return known != MAP_ABSENT && !is_outranked(set, origin, (uint32_t)(known >> 32));
}

uint64_t ring_set_take_lost(struct ring_set *set, size_t source)
{
	uint64_t lost = 0;
	for (size_t i = 0; i < set->events.count; i++) {
		struct ring_event *event = &set->events.items[i];
		uint64_t count_and_lost[2];
		if (event->source != source ||
		    read(event->fd, count_and_lost, sizeof(count_and_lost)) != sizeof(count_and_lost))
			continue;
		lost += count_and_lost[1] - event->lost_count;
		event->lost_count = count_and_lost[1];
	}
	return lost;
}
