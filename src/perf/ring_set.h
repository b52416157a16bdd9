/*
 * Perf events on everything that is recorded, writing to one ring for each CPU. The sampler, the side band and the
 * kernel's feed each have a set. ring.h reads one ring, record.h decodes a record, and stack.h makes a sample of it.
 */
#pragma once

#include "perf/ring.h"
#include "proc/procfs.h"

enum target_kind {
	TARGET_COMMAND, /* one pid, which is about to exec, and its descendants */
	TARGET_PIDS,    /* with the threads and children that they start from now on */
	TARGET_CGROUP,
	TARGET_MACHINE,
};

struct record_target {
	enum target_kind kind;
	const uint32_t *pids;
	size_t pid_count;
	int cgroup; /* its folder */
};

struct ring_request {
	struct perf_event_attr attr;
	const struct record_target *target;
	const struct live_procfs *procfs;
	const char *purpose; /* completes "cannot ..."; NULL to record the target */
	size_t ring_size;    /* a power of two; less on a machine with many CPUs or little lockable memory */
	bool keeps_size;     /* however many CPUs there are */
	bool wakes_at_once;  /* rather than when a quarter of a ring is used */
	/* Also goes after threads that start during the opening, at the price of some records coming twice. */
	bool misses_no_thread;
};

struct ring_event {
	int fd;
	uint32_t ring;
};

/* All zeros is an empty set. */
struct ring_set {
	ARRAY(struct perf_event_attr) attrs;
	struct perf_layout layout; /* of the first */
	struct cpu_list cpus;
	struct perf_ring *rings;
	struct pollfd *polls; /* the rings', and then the one for ring_set_wait()'s bell */
	ARRAY(struct ring_event) events;

	/* For a cgroup or the machine, each CPU has a witness, or -1 while it is offline. */
	ARRAY(int) witnesses; /* idle events, whose time stops with their CPU */
	bool has_fine_clock;
	int cgroup; /* -1 for the machine */
	uint64_t checked_ns;
};

/* The events stay disabled. */
must_check struct symv_error *ring_set_open(const struct ring_request *request, struct ring_set *ret);
void ring_set_release(struct ring_set *set);
/* For a cgroup or the machine: one more event, enabled at once, whose records have the same layout. Zero or an errno.
 */
int ring_set_add(struct ring_set *set, const struct perf_event_attr *attr);

/* A command's events enable themselves at its exec. */
void ring_set_enable(const struct ring_set *set, const struct record_target *target);
void ring_set_disable(const struct ring_set *set);

/* Whether a CPU has come online, or come back as after a suspend, and has no events. */
bool ring_set_misses_cpus(const struct ring_set *set);
/*
 * Replaces the events of CPUs that have been offline, and gives the time since which records may be missing; or zero.
 * Call it often while the set is enabled: unless it must look at once, it does so only now and then.
 */
uint64_t ring_set_follow_cpus(struct ring_set *set, bool at_once);

bool ring_set_has_backlog(const struct ring_set *set);
/* Until a ring wakes its reader, the bell rings or the time is up. */
void ring_set_wait(struct ring_set *set, int bell, int timeout_ms);
/* The ring with the earliest record, and that record, if it is no later than `until_ns`. Otherwise NULL. */
struct perf_ring *ring_set_earliest(struct ring_set *set, uint64_t until_ns, struct span *ret);
