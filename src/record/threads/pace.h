/* Decides whether the threads switch too often for each switch to be recorded. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pace {
	uint64_t switch_cost_ns; /* to the thread that switches, when that is recorded */
	int64_t allowance_ns;    /* what recording them may still cost */
	int64_t allowance_limit_ns;
	uint64_t judged_ns;

	/* Since then. The caller adds to these. */
	uint64_t switches;
	uint64_t forks;
	uint64_t running_ns;
	uint64_t sampled_ns; /* the same time as samples show it, which includes threads that never switch */

	bool wants_polling;
	bool affords_wakings; /* even while polling */
	uint64_t glimpse_ns;  /* for how long a poll may turn the records on */
	uint64_t poll_interval_ns;
	uint64_t next_poll_ns;
};

struct pace pace_begin(bool takes_stacks, uint64_t time_ns);
/* Sets `wants_polling` and `affords_wakings`. */
void pace_judge(struct pace *pace, uint64_t time_ns);
/* Sets the time of the next poll, from what this one cost. */
void pace_note_poll(struct pace *pace, uint64_t time_ns, uint64_t cost_ns, uint64_t least_interval_ns);
