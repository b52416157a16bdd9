/* One event of a process on its way to the journal, while what it needs from /proc is being fetched. */
#pragma once

#include "proc/perf_map.h"
#include "record/files/table.h"

/* Those who fetch: quickly, since the process may be about to exit. */
struct fetcher {
	struct pool pool;
	struct live_procfs procfs;
	struct file_table *files;
};

struct change {
	struct change *next;
	struct event event;
	struct live_mapping mapping; /* of an EVENT_MAP */
	uint64_t mapped_ns;          /* its time at first, which the fetcher reads while a scan is being dated */
	uint32_t parent_pid;         /* zero if unknown */
	bool is_from_ring;           /* and not from a scan */
	bool is_announced;           /* as a mapping of an interpreter, or found to be none */
	uint64_t submitted_ns;
	int overwritten; /* the watch of a file that was written to; the event then has only a time */

	_Atomic bool fetched; /* the next five may be read */
	const struct tracked_file *file;
	struct live_file jitdump;
	struct {
		struct buffer cgroup;
		uint32_t inner_pid;
	} container;
	struct perf_map_mark perf_map;
	bool shares_memory; /* a new process with its parent, as after CLONE_VM */

	struct job job;
	struct fetcher *fetcher;
	_Atomic unsigned int references;
	char text[];
};

/* Oldest first. All zeros is an empty list. */
struct change_list {
	struct change *first;
	struct change *last;
};

void change_list_append(struct change_list *list, struct change *change);
/* Moves all of `other` to after `position`, or to the front if that is NULL. */
void change_list_insert(struct change_list *list, struct change *position, struct change_list *other);
/* After the last one that is no later. */
void change_list_insert_by_time(struct change_list *list, struct change *change);
struct change *change_list_pop(struct change_list *list);
void change_list_release(struct change_list *list);

/* These copy the strings. NULL without memory. */
struct change *change_create(const struct event *event);
struct change *change_create_mapping(uint32_t pid, uint32_t tid, uint64_t time_ns, const struct live_mapping *mapping,
				     struct span path);
/* Of one that is yet to be fetched. */
struct change *change_copy(const struct change *change);
void change_unref(struct change *change);

/* Starts fetching what it needs, if anything: a mapping's file, or a new process's surroundings. */
void change_fetch(struct change *change, struct fetcher *fetcher);
