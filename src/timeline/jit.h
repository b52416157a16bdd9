/*
 * Names for generated code. A perf map that was followed has a time for each line, and the recorder saw when the bytes
 * under the lines changed. A line holds for as long, before and after its time, as those bytes stayed the same.
 */
#pragma once

#include "timeline/mapping_set.h"

struct jit_change {
	uint64_t start;
	uint64_t end;
	uint64_t since_ns; /* the bytes changed after this time */
	uint64_t seen_ns;  /* and no later than this one */
};

/* Of one process, from its fork or exec on. All zeros is an empty one. */
struct jit_history {
	struct mapping_set files; /* its perf map over all addresses, and each piece of its jitdump */
	struct mapping_set lines; /* a mapping's offset is an index into `details` */
	ARRAY(struct jit_line_details) details;
	ARRAY(struct jit_change) changes; /* once sealed, by page and then by time */
};

struct jit_line_details {
	uint64_t since_ns;
	uint32_t flags;           /* enum jit_line_flags */
	uint32_t symbol;          /* the timeline's number for its range and name */
	struct jit_change placed; /* the last change under it that can be older than it; zeros if there is none */
	uint64_t replaced_ns;     /* from when on its bytes may be others */
};

void jit_history_release(struct jit_history *history);

/* In time order. These are false without memory. */
must_check bool jit_history_add_line(struct jit_history *history, struct timeline *timeline, const struct event *line);
must_check bool jit_history_add_change(struct jit_history *history, const struct event *change);
must_check bool jit_history_seal(struct jit_history *history, struct arena *arena);

/* Moves a hit in memory that holds no ELF file to the JIT's file that lists the address, if the space has one. */
void jit_locate(const struct timeline *timeline, const struct address_space *space, uint64_t time_ns, uint64_t address,
		struct timeline_hit *hit);
