/*
 * The step between a named profile and its output: filtering, grouping and comparing, once for every format.
 *
 * filter.h drops samples as they are read. query_run() drops those that only names can decide, and sets each event
 * beside its counterpart in the base (events.h). A format then asks for the view that it shows: labels.h says which
 * frames count as one, groups.h and shares.h sum them to rows, and call_tree.h merges their stacks.
 */
#pragma once

#include "profile/query/events.h"
#include "profile/query/filter.h"

struct query {
	struct sample_filter filter;
	const char *focus;  /* an extended regular expression: only the stacks that have a frame with such a name */
	const char *ignore; /* and none of these */
	bool no_idle;       /* no thread that never ran */
};

/* A profile, less what the query leaves out. It shares all tables but the counts with the whole one. */
struct selection {
	struct profile profile;
	const struct profile *whole;
	bool *keeps_stack; /* NULL keeps all */
	bool no_idle;
	count_list counts;
};

struct query_result {
	const struct query *query;
	const struct profile *profiles[SIDE_COUNT]; /* as selected; the base is NULL when nothing is compared */
	struct reported_events events;
	struct selection selections[SIDE_COUNT];
};

/* So that a mistake in a regular expression shows before any input is read. */
must_check struct symv_error *query_check(const struct query *query);
/* `ret` starts zeroed, and needs releasing even after a failure. */
must_check struct symv_error *query_run(const struct query *query, const struct profile *const profiles[SIDE_COUNT],
					struct notices *notices, struct query_result *ret);
void query_result_release(struct query_result *result);

/* Appends the options that select samples, as the user would type them, but for the event. Not escaped. */
void query_format_selection(struct buffer *out, const struct query *query);
