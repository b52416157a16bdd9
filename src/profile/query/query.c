#include "profile/query/query.h"

struct symv_error *query_run(const struct profile *const profiles[SIDE_COUNT], struct notices *notices,
			     struct query_result *ret)
{
	for (enum side side = 0; side < SIDE_COUNT; side++)
		ret->profiles[side] = profiles[side];
	return reported_events_find(ret->profiles, notices, &ret->events);
}

void query_result_release(struct query_result *result)
{
	reported_events_release(&result->events);
}
