/* The timeline's state, shared by the files that collect, replay, locate and list. */
#pragma once

#include "base/containers/intern.h"
#include "timeline/history.h"
#include "timeline/jit.h"

struct address_space {
	uint32_t pid;
	uint32_t live_threads; /* while replaying */
	uint64_t from_ns;
	uint64_t exit_ns;  /* of its last thread */
	uint64_t until_ns; /* when the pid's next space starts */
	struct mapping_set mappings;
	/* A fork copies nothing: what this space has not mapped itself is looked up in `parent` at `forked_ns`. */
	const struct address_space *parent;
	uint64_t forked_ns;
	uint32_t untimed_parent; /* the pid of a parent whose every mapping may have been inherited, or zero */
	bool from_exec;
	struct address_space *before_scan; /* the same process, which shares its JIT code */
	struct jit_history *jit;
	const struct address_space *jit_parent; /* the nearest ancestor that can have had JIT code to pass on */
	uint64_t jit_forked_ns;
	const struct jit_runtime *runtime;
};

struct container {
	const char *cgroup;
	uint32_t inner_pid;
};

struct interval {
	uint64_t from_ns;
	uint64_t last_ns;
};

/* In time order, and merged where they touch. */
typedef ARRAY(struct interval) interval_list;

struct gaps {
	interval_list losing;
	interval_list weakening;
	interval_list unplaced;
};

struct clock_reading {
	uint64_t reading_ns;
	uint64_t time_ns;
};

struct timeline {
	struct arena arena;
	ARRAY(struct timeline_object) objects; /* the first is unused */
	ARRAY(const char *) notes;
	uint64_t lost_samples;

	/* Until timeline_finish(). */
	struct event_sink sink;
	struct map source_objects; /* the current source's numbers to ours */
	ARRAY(struct event) pending;
	ARRAY(struct timeline_mapping) jit_code;

	ARRAY(struct address_space *) spaces; /* in time order */
	ARRAY(struct jit_history *) jit_histories;
	struct intern_table jit_symbols;
	struct history space_of_pid;
	struct history comm_of_tid;
	struct history container_of_pid;
	struct mapping_set kernel;
	struct mapping_set aliases; /* an offset here is a run-time address */
	struct gaps process_gaps;
	struct gaps kernel_gaps;
	ARRAY(struct clock_reading) clocks[CLOCK_KIND_COUNT];
};

/* Applies the pending events in time order, and seals what they built. False without memory. */
must_check bool timeline_replay(struct timeline *timeline);

void hit_enter_mapping(const struct timeline *timeline, const struct timeline_mapping *mapping, uint64_t address,
		       struct timeline_hit *hit);

/* The space's own mapping, or else an inherited one. */
const struct timeline_mapping *space_find(const struct address_space *space, uint64_t address, uint64_t time_ns,
					  uint64_t *until_ns);
