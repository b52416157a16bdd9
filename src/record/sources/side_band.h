/*
 * The records of forks, execs, mappings and exits. They have rings and a thread of their own, so that no flood of
 * samples can push one out, and the thread never touches a file, so that nothing can stall it.
 */
#pragma once

#include "perf/ring_set.h"
#include "record/processes/change.h"

struct side_band;

struct side_band_options {
	const struct record_target *target;
	struct fetcher *fetcher;
	int bell;          /* rung for changes that should not wait to be collected */
	bool rings_always; /* all of them are such */
	/* A running one whose records this is to get too, in place of opening events of its own. May be NULL. */
	const struct side_band *sibling;
};

must_check struct symv_error *side_band_start(const struct side_band_options *options, struct side_band **ret);
/* Leaves the last records to be collected. */
void side_band_stop(struct side_band *side_band);
void side_band_destroy(struct side_band *side_band);

/*
 * Waits a moment for the changes up to now, and appends them in time order. Gives the time up to which none is still
 * to come.
 */
uint64_t side_band_catch_up(struct side_band *side_band, struct change_list *list);
/* Says that one of them is done with. While too many are not, records stay in the rings, which then overflow. */
void side_band_acknowledge(struct side_band *side_band);
/* Whether the end of a process should ring the bell. */
void side_band_watch_ends(struct side_band *side_band, bool watch);
