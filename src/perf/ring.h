/* Opening perf events, and reading the rings that the kernel writes their records to. */
#pragma once

#include "base/containers/array.h"
#include "perf/record.h"

/* A descriptor that closes on exec, or a negative errno. Sets the attr's size. `flags` is PERF_FLAG_*. */
int perf_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags);
/* Why perf_open() failed, and what would allow it. `what` completes "cannot ...". */
error_maker struct symv_error *perf_open_error(int errnum, const char *what);

/* An event that counts nothing, and whose records have a task and a CLOCK_MONOTONIC time. Each one wakes the reader. */
struct perf_event_attr perf_side_band_attr(void);

/*
 * For an event with only PERF_FORMAT_TOTAL_TIME_ENABLED. The kernel switches a CPU's events off for good when it goes
 * offline, and the only sign is that their time stops.
 */
bool perf_time_runs(int fd);
/* For such an event that runs. With a coarse clock, each perf_time_runs() would wait for a tick. */
bool perf_has_fine_clock(int fd);

struct cpu_list {
	int *items;
	size_t count;
	size_t capacity;
};

/* `which` is "online", "present" or "possible". Free the items. */
must_check struct symv_error *perf_list_cpus(const char *which, struct cpu_list *ret);
/* Appends those of a text such as "0-3,8", which comes from that file. */
must_check struct symv_error *perf_parse_cpus(const char *text, const char *path, struct cpu_list *ret);

/* All zeros is a ring that is not mapped. One thread reads it. */
struct perf_ring {
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint64_t head; /* as last seen */
	uint64_t tail;
	uint8_t *joined; /* for a record that wraps around */
};

/* `size` is a power of two. */
must_check struct symv_error *perf_ring_map(struct perf_ring *ring, int fd, size_t size);
void perf_ring_release(struct perf_ring *ring);

/* The oldest record, which stays valid until perf_ring_consume(). False if there is none. */
bool perf_ring_peek(struct perf_ring *ring, struct span *ret);
/* Gives the peeked record's space back to the kernel. */
void perf_ring_consume(struct perf_ring *ring, struct span record);
/* The bytes that are waiting to be read. */
size_t perf_ring_backlog(const struct perf_ring *ring);
