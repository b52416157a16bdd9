/*
 * The events of a profile, each beside its counterpart in the base. Events are reported apart and never summed, but
 * for CPU time and waiting, which together are wall time.
 */
#pragma once

#include "base/containers/array.h"
#include "base/io/buffer.h"
#include "base/notices.h"
#include "model/profile.h"

enum side {
	SIDE_NEW,
	SIDE_BASE,
	SIDE_COUNT
};

struct event_side {
	const struct profile *profile; /* NULL on the base side when nothing is compared */
	const struct sample_type *type;
	uint64_t samples;
	uint64_t period;
	uint64_t waiting_period; /* the part of it that is waits */
	uint64_t even_period;    /* that every sample has; zero if they differ */
	const struct profile_count **counts;
	size_t count_count;
};

struct reported_event {
	struct event_side sides[SIDE_COUNT];
};

struct reported_events {
	ARRAY(struct reported_event) list;
	const struct profile_count **counts[SIDE_COUNT];
};

/* The events that have samples. With a base, those that have them on both sides; it is an error if none does. */
must_check struct symv_error *reported_events_find(const struct profile *const profiles[SIDE_COUNT],
						   struct notices *notices, struct reported_events *ret);
void reported_events_release(struct reported_events *events);

bool profile_has_wall_time(const struct profile *profile);

typedef ARRAY(struct profile_count) count_list;

/* The counts, with those merged that have one stack, thread name and state, in the order of first sight. */
must_check struct symv_error *event_merge_by_thread_name(const struct event_side *side, count_list *ret);

/* Shares follow the period, since it varies between the samples of an event that is sampled at a frequency. */
static inline uint64_t event_weight(const struct event_side *side, const struct profile_count *count)
{
	return side->period ? count->period : count->samples;
}

static inline uint64_t event_total_weight(const struct event_side *side)
{
	return side->period ? side->period : side->samples;
}

/* Whether its weights are nanoseconds. */
static inline bool event_is_timed(const struct event_side *side)
{
	return side->type->unit != UNIT_EVENTS && side->period;
}

/* Whether the weights of the two sides are amounts of one thing, as cycles and nanoseconds are not. */
bool event_amounts_compare(const struct reported_event *event);
/* Two runs of a command did one job, so their times compare. Other recordings last as long as their user chose. */
bool event_is_of_whole_runs(const struct reported_event *event);
/* "sleeping", or NULL if it is unknown. */
const char *wait_state_name(enum wait_state state);
/* The same, or "running" or "waiting". */
const char *count_state_name(const struct profile *profile, const struct profile_count *count);
