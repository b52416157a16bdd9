/* Compares the clocks that perf and ftrace use with CLOCK_MONOTONIC. They drift, so it is done again and again. */
#pragma once

#include "model/event.h"
#include "perf/ring.h"

/* A comparison gives the calling thread this name. */
#define KERNEL_THREAD_NAME "symv-kernel"

/* One thread makes, uses and releases it. */
struct clock_bridge {
	int fd; /* a perf event on this thread, or -1 */
	struct perf_ring ring;
	struct perf_layout layout;
};

/* A clock that cannot be read is left out. */
void clock_bridge_init(struct clock_bridge *bridge);
void clock_bridge_release(struct clock_bridge *bridge);
/* Sends an EVENT_CLOCK for each clock. `tracefs` may be -1. */
must_check struct symv_error *clock_bridge_compare(struct clock_bridge *bridge, int tracefs, struct event_sink *sink);
