/* What /proc says about processes. Every pid and tid here is the number that the caller's own namespace uses. */
#pragma once

#include <sys/types.h>

#include "base/containers/array.h"
#include "base/io/buffer.h"
#include "model/object.h"

/* /proc can belong to an outer pid namespace, in which the same numbers mean other processes. */
struct live_procfs {
	size_t depth; /* of our namespace below that one */
};

must_check struct symv_error *live_procfs_probe(struct live_procfs *ret);
/* Whether our numbers for tasks are the kernel's own. */
bool live_is_in_first_pid_namespace(void);

/* The folder of a process or thread, or a negative errno. It never turns into that of the number's next owner. */
int live_task_open(const struct live_procfs *procfs, uint32_t id);
/* The same, but the folder of another thread if the leader has exited, since only that still shows the memory. */
int live_process_open(const struct live_procfs *procfs, uint32_t pid);
/* Why one of those two failed, or reading a folder did. */
error_maker struct symv_error *live_process_error(int errnum, uint32_t pid);

struct live_status {
	uint32_t tid;       /* zero if it is outside our namespace */
	uint32_t pid;       /* of its process */
	uint32_t inner_pid; /* of its process, in its own namespace; zero if that is ours */
	uint32_t inner_tid; /* likewise */
	uid_t user;
	bool exited;
};

/* False if the task is gone. */
bool live_read_status(const struct live_procfs *procfs, int task, struct live_status *ret);
/* Appends its cgroup's path, or nothing. */
void live_read_cgroup(int task, struct buffer *ret);
/* When it started, on CLOCK_MONOTONIC and rounded down. Zero if that is unknown. */
uint64_t live_start_time(int task);
/* Whether we may read its mappings, which perf events on it also need. */
bool live_may_read(int task);
/* Whether its root folder is known to be ours, in the same mount. */
bool live_shares_our_root(int task);
/* Whether the task, whose folder and number these are, is known to have the same address space as the other one. */
bool live_shares_memory(int task, uint32_t tid, uint32_t other_tid);

struct id_list {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

/* These append. Free the items. */
must_check struct symv_error *live_list_processes(const struct live_procfs *procfs, struct id_list *ret);
/* The descendants of those that the list has, but for this process and its own. */
must_check struct symv_error *live_add_descendants(const struct live_procfs *procfs, struct id_list *list);
/* Those of the cgroup with this folder, and of the cgroups below it. */
must_check struct symv_error *live_list_cgroup(int cgroup, struct id_list *ret);

/* The folder of one of its threads, or a negative errno. It reads them all. */
int live_process_find_thread(const struct live_procfs *procfs, int process, uint32_t tid);

typedef struct symv_error *live_thread_visitor(void *context, uint32_t tid, const char *comm);

/* Leaves out the threads that have exited. */
must_check struct symv_error *live_visit_threads(const struct live_procfs *procfs, int process,
						 live_thread_visitor *visit, void *context);

/* One executable mapping, from /proc or from a perf record. */
struct live_mapping {
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	struct file_key key;
	const char *path;
	bool shared;
};

enum live_mapping_kind {
	LIVE_MAPPING_FILE,
	LIVE_MAPPING_ANONYMOUS,
	LIVE_MAPPING_VDSO,
	LIVE_MAPPING_JITDUMP, /* not code: a JIT maps its dump to tell profilers where that is */
};

enum live_mapping_kind live_mapping_kind(const struct live_mapping *mapping);
/* The mapping's path without the kernel's " (deleted)". */
struct span live_mapping_name(const struct live_mapping *mapping);

typedef struct symv_error *live_mapping_visitor(void *context, const struct live_mapping *mapping);

must_check struct symv_error *live_visit_mappings(int process, live_mapping_visitor *visit, void *context);
/* The key that the kernel shows for the caller's own mapping that starts at this address. */
bool live_own_mapping_key(const void *start, struct file_key *ret);

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum stat_field {
	STAT_STATE = 3,
	STAT_FLAGS = 9,
	STAT_START_TIME = 22,
	STAT_CPU = 39,
};

/* Empty if the text lacks it. */
struct span live_stat_field(struct span text, enum stat_field field);
