/* The kernel stops an event that samples too fast, until the next tick. This counts what that cost. */
#pragma once

#include "base/containers/map.h"
#include "perf/record.h"

struct throttling_totals {
	uint64_t count;
	uint64_t stopped_ns;
	uint64_t lost_count; /* the samples that were due meanwhile */
};

/* All zeros is none. */
struct throttling {
	struct throttling_totals totals;
	struct map since_ns; /* by stream ID */
};

void throttling_release(struct throttling *throttling);
/* The time between an event's samples, or zero if it does not sample by time. */
uint64_t throttling_interval_ns(uint32_t type, uint64_t config, bool is_frequency, uint64_t period_or_frequency);
/* Takes a THROTTLE or UNTHROTTLE record. False without memory. */
must_check bool throttling_add(struct throttling *throttling, const struct perf_record *record, uint64_t interval_ns);
/* Sends a note and a gap, if there was any throttling. */
must_check struct symv_error *throttling_emit(const struct throttling_totals *totals, uint64_t time_ns,
					      struct event_sink *sink);
