/* The first pass over a perf.data's records. It completes the file's header, and keeps all that is not a sample. */
#pragma once

#include "base/containers/intern.h"
#include "input/input.h"
#include "input/perf/order.h"
#include "perf/throttling.h"

/* One of the kernel's records that change what an address means. */
struct perf_change {
	struct perf_record record; /* its spans point into the file, or into the scan's arena */
	uint64_t earlier_ns;       /* of the record before it in the file */
	bool is_listed;            /* perf made it up, from what was there when it started or ended */
	bool is_timed;             /* otherwise its time is that of the samples around it, or its place in the file */
	bool was_replaced_unseen;  /* a mapping, in whose place perf found another file when it ended */
};

static inline bool perf_change_is_mapping(const struct perf_change *change, bool of_kernel)
{
	const struct perf_header *header = &change->record.header;
	return (header->type == PERF_RECORD_MMAP || header->type == PERF_RECORD_MMAP2) &&
	       of_kernel == ((header->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL);
}

/* A process's first sample in a cgroup. */
struct perf_cgroup_entry {
	uint64_t time_ns;
	uint64_t cgroup_id;
	uint32_t pid;
};

/* Of `perf record --switch-events`. */
struct perf_switch_in {
	uint64_t time_ns;
	uint32_t tid;
};

/* All zeros is empty. */
struct perf_scan {
	struct perf_blocks *blocks; /* by part */
	size_t part_count;
	ARRAY(struct perf_change) changes; /* in time order */
	ARRAY(struct perf_cgroup_entry) cgroup_entries;
	ARRAY(struct perf_switch_in) switches_in;
	struct map cgroup_of_pid;
	struct intern_table deferred_chains;
	struct map deferred_chain_numbers; /* by perf_deferred_key() */
	struct throttling throttling;
	uint64_t first_ns;
	uint64_t last_ns;
	uint64_t settled_ns; /* every record up to this time is in the file, even if that is cut */
	bool is_cut;
	bool has_unreadable_changes;
	struct arena arena;
};

/* Damage is noted in the input. Release the scan even after a failure. */
must_check struct symv_error *perf_scan_file(struct input *input, struct perf_file *file, struct perf_scan *ret);
void perf_scan_release(struct perf_scan *scan);
/* Leaves out what perf listed only when it ended, wherever the records show that something else was there before. */
must_check struct symv_error *perf_drop_late_listings(struct perf_scan *scan);

static inline bool perf_scan_is_untimed(const struct perf_scan *scan)
{
	return scan->last_ns == 0;
}

static inline uint64_t perf_deferred_key(uint32_t tid, uint64_t cookie)
{
	return hash_pair(cookie, tid);
}
