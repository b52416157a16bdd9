/* The part of a query that needs no names. It is applied as samples are read, so that no work is spent on the rest. */
#pragma once

#include "model/profile.h"

struct time_bound {
	uint64_t time_ns;
	bool is_set;
	bool is_relative; /* to the start of the recording */
};

/* Zero and NULL select everything. */
struct sample_filter {
	const char *type;
	uint32_t pid;
	uint32_t tid;
	const char *comm;
	const char *cgroup; /* a path, for that cgroup and those below it; or any part of one */
	struct time_bound since;
	struct time_bound until;
};

bool filter_selects_type(const struct sample_filter *filter, const struct sample_type *type);
bool filter_selects_thread(const struct sample_filter *filter, const struct profile_process *process,
			   const struct profile_thread *thread);
/* The times that it selects of a recording that starts at `start_ns`. */
struct time_range filter_time_range(const struct sample_filter *filter, uint64_t start_ns);

/* False if the sample is outside the range. A wait that crosses an end is cut to the part inside. */
static inline bool time_range_clip(struct time_range range, enum sample_unit unit, struct sample_head *head)
{
	if (unit != UNIT_WAIT_TIME || head->period == 0)
		return head->time_ns >= range.start_ns && head->time_ns <= range.end_ns;
	if (head->time_ns == 0) /* a total of many waits */
		return range.start_ns == 0 && range.end_ns == UINT64_MAX;
	uint64_t start_ns = MAX(head->time_ns, range.start_ns);
	uint64_t end_ns = MIN(head->time_ns + MIN(head->period, UINT64_MAX - head->time_ns), range.end_ns);
	head->time_ns = start_ns;
	head->period = end_ns - start_ns;
	return start_ns < end_ns;
}
