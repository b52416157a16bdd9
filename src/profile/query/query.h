/*
 * The step between a named profile and its output: filtering, grouping and comparing, once for every format.
 *
 * filter.h drops samples as they are read. query_run() drops those that only names can decide, and sets each event
 * beside its counterpart in the base (events.h). A format then asks for the view that it shows: labels.h says which
 * frames count as one, shares.h sums them to rows, and call_tree.h merges their stacks.
 */
#pragma once

#include "base/notices.h"
#include "profile/query/events.h"
#include "profile/query/filter.h"

struct query {
	struct sample_filter filter;
};

struct query_result {
	const struct profile *profiles[SIDE_COUNT]; /* the base is NULL when nothing is compared */
	struct reported_events events;
};

/* `ret` starts zeroed, and needs releasing even after a failure. */
must_check struct symv_error *query_run(const struct profile *const profiles[SIDE_COUNT], struct notices *notices,
					struct query_result *ret);
void query_result_release(struct query_result *result);
