/* The perf map in which a JIT names its code: /tmp/perf-PID.map, by the process's own /tmp and its own pid. */
#pragma once

#include "model/event.h"
#include "proc/mapped_file.h"

/* Outlasts the process and its container. */
struct perf_map_place {
	int folder; /* negative if it cannot be reached */
	uint32_t pid;
	uid_t user;
	uint64_t started_ns; /* on CLOCK_MONOTONIC: a map from before then is an earlier process's */
};

/* With a negative `process`, the place is in our own /tmp. */
struct perf_map_place perf_map_locate(const struct live_procfs *procfs, int process, uint32_t pid);
/* False if there is none, or none that this process can have written. */
bool perf_map_find(const struct perf_map_place *place, struct live_file *ret);

/* The first `size` bytes of a perf map, as they were at some time. */
struct perf_map_mark {
	uint64_t inode; /* zero if there was none */
	uint64_t size;
	uint64_t hash; /* of some of those bytes; zero if there are none */
	uint64_t taken_ns;
};

struct perf_map_mark perf_map_mark_at(int fd, uint64_t size);
/* Of all that is in the map of a process now. `pid` is its own number. It asks no file's server. */
struct perf_map_mark perf_map_mark_now(int process, uint32_t pid);
/* When the file was made, in nanoseconds since 1970; zero if that is not known. */
uint64_t perf_map_birth(int handle);

struct perf_map_path {
	char text[32];
};

struct perf_map_path perf_map_path(const struct perf_map_place *place);

/* Describes a perf map or a jitdump, and says that it names the anonymous code of the process as it is at that time. */
must_check struct symv_error *jit_file_announce(struct event_sink *sink, object_id id, const struct object_info *info,
						uint32_t pid, uint64_t time_ns);
