/* Events as users name them, in perf's syntax: cycles:u, sched:sched_switch, cpu/event=0x3c/, r1c2. */
#pragma once

#include "base/containers/arena.h"
#include "perf/ring.h"

struct event_spec {
	const char *name;
	struct perf_event_attr attr; /* what to count and at which levels; a period only if the name gives one */
	struct cpu_list cpus;        /* those that have it, on a machine with several kinds of core; else empty */
	bool names_levels;           /* as with :u */
	bool repeats_last;           /* it is the event before it, for another kind of core */
};

/* All zeros is an empty list. */
struct event_specs {
	struct event_spec *items;
	size_t count;
	size_t capacity;
	struct arena arena;
};

void event_specs_release(struct event_specs *specs);
/* Adds the events of a list with commas. The code is SYMV_ERROR_INVALID if the text is at fault. */
must_check struct symv_error *event_specs_add(struct event_specs *specs, const char *list);
