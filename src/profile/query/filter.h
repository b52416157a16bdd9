/* The part of a query that needs no names. It is applied as samples are read, so that no work is spent on the rest. */
#pragma once

#include "model/profile.h"

/* Zero and NULL select everything. */
struct sample_filter {
	const char *type;
	uint32_t pid;
	const char *comm;
	const char *cgroup; /* any part of the path */
	uint64_t since_ns;
	uint64_t until_ns;
};

bool filter_selects_type(const struct sample_filter *filter, const struct sample_type *type);
bool filter_selects_thread(const struct sample_filter *filter, const struct profile_process *process,
			   const struct profile_thread *thread);

static inline bool filter_selects_time(const struct sample_filter *filter, uint64_t time_ns)
{
	return time_ns >= filter->since_ns && (!filter->until_ns || time_ns <= filter->until_ns);
}
