/*
 * Perf events on everything that is recorded, writing to rings for each CPU. The sampler, the side band and the
 * kernel's feed each have a set. attach.c opens its events, ring.h reads one ring, record.h decodes a record, and
 * stack.h makes a sample of it. event_spec.h turns the names that users type into events.
 */
#pragma once

#include "base/containers/map.h"
#include "perf/ring.h"
#include "proc/procfs.h"

enum target_kind {
	TARGET_COMMAND, /* one pid, which is about to exec */
	TARGET_PIDS,
	TARGET_CGROUP,
	TARGET_MACHINE,
};

struct record_target {
	enum target_kind kind;
	const uint32_t *pids;
	size_t pid_count;
	int cgroup;           /* its folder */
	bool has_descendants; /* those that the pids have already, and those that they start */
};

static inline bool target_is_tasks(const struct record_target *target)
{
	return target->kind == TARGET_COMMAND || target->kind == TARGET_PIDS;
}

/* Whether the target leaves out a process that may have inherited its events all the same. */
bool target_leaves_out(const struct record_target *target, uint32_t pid);
/* Appends the running processes, of which a command has none yet. This process is not among the descendants. */
must_check struct symv_error *target_list_processes(const struct record_target *target,
						    const struct live_procfs *procfs, struct id_list *ret);

/* The most that the kernel copies with a sample. */
#define PERF_STACK_BYTES_LIMIT 65528

/* One kind of event. In all the sources of a set, the fields up to the CPU are the same. */
struct ring_source {
	struct perf_event_attr attr;
	const struct cpu_list *cpus; /* NULL for all */
	bool is_apart;               /* in a second ring for each CPU, where the others cannot crowd it out */
	bool starts_off;             /* only ring_set_switch() enables it */
	int program;                 /* a BPF program to run at each sample, or zero */
	bool has_spares; /* each event gets a twin with no program, which copies as much stack as its ring can bear */
	bool uses_spares;
};

/* Whether its samples copy the user stack, and come no faster than a set rate. */
static inline bool ring_source_copies_at_frequency(const struct ring_source *source)
{
	const struct perf_event_attr *attr = &source->attr;
	return attr->freq && attr->type != PERF_TYPE_TRACEPOINT && attr->sample_type & PERF_SAMPLE_STACK_USER;
}

static inline bool ring_source_runs_program(const struct ring_source *source)
{
	return source->program && !source->uses_spares;
}

struct ring_request {
	const struct ring_source *sources;
	size_t source_count;
	const struct record_target *target;
	const struct live_procfs *procfs;
	const char *purpose; /* completes "cannot ..."; NULL to record the target */
	/* Powers of two; less on a machine with many CPUs or little lockable memory. */
	size_t ring_size;
	size_t apart_ring_size; /* zero if no source is apart */
	bool keeps_size;        /* however many CPUs there are */
	bool wakes_at_once;     /* rather than when a quarter of a ring is used */
};

struct ring_event {
	int fd;
	uint32_t cpu_index;
	uint32_t source;
	uint64_t lost_count; /* as last read */
	bool is_spare;       /* of the event before it */
	bool is_idle;        /* its twin is in use */
};

/* All zeros is an empty set. */
struct ring_set {
	ARRAY(struct ring_source) sources;
	struct perf_layout layout; /* of the first */
	struct cpu_list cpus;
	struct perf_ring *rings; /* one for each CPU, and then those that are apart */
	size_t ring_count;
	struct pollfd *polls; /* the rings', and then the one for ring_set_wait()'s bell */
	ARRAY(struct ring_event) events;

	/* For ring_set_source_of(). The first holds a rank in the upper half, and the second a time in seconds. */
	struct map source_of_id;
	struct map rank_of_tid;

	/* For a cgroup or the machine, each CPU has a witness, or -1 while it is offline. */
	ARRAY(int) witnesses; /* idle events, whose time stops with their CPU */
	bool has_fine_clock;
	int cgroup; /* -1 for the machine */
	uint64_t checked_ns;
};

/* The events stay disabled. A thread that starts meanwhile can get two of them, and so give its records twice. */
must_check struct symv_error *ring_set_open(const struct ring_request *request, struct ring_set *ret);
void ring_set_release(struct ring_set *set);
/* Adds a source for a cgroup or the machine, and enables it. Zero or an errno. */
int ring_set_add(struct ring_set *set, const struct perf_event_attr *attr);

/* A command's events enable themselves at its exec. */
void ring_set_enable(const struct ring_set *set, const struct record_target *target);
void ring_set_disable(const struct ring_set *set);
/* Enables or disables one source, in every thread. */
void ring_set_switch(struct ring_set *set, size_t source, bool is_on);
/* Goes over to a source's spare events, or back. A command must have come to its exec. */
void ring_set_use_spares(struct ring_set *set, size_t source, bool uses_spares);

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
/* For sources with PERF_SAMPLE_IDENTIFIER. False for the second copy of a record. */
bool ring_set_source_of(struct ring_set *set, const struct perf_origin *origin, size_t *ret);
/* For a source with only PERF_FORMAT_LOST: how many of its records found no room, since the last call. */
uint64_t ring_set_take_lost(struct ring_set *set, size_t source);
