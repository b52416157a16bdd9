/* The self and total share of each row of a table: a function or a line, a group of samples, or both together. */
#pragma once

#include "profile/query/groups.h"
#include "profile/query/labels.h"

struct share_row {
	const struct label *label; /* NULL without a frame key */
	uint32_t group;
	uint64_t self_samples;
	uint64_t self_weight[SIDE_COUNT];
	uint64_t total_weight[SIDE_COUNT];
	double self[SIDE_COUNT]; /* percent */
	double total[SIDE_COUNT];
	double growth; /* orders a comparison */
};

struct share_table {
	ARRAY(struct share_row) rows; /* the largest self share first; or, with a base, what grew most */
	struct labels labels;
	struct groups groups;
	uint32_t no_stack;     /* the label of samples without frames */
	struct tally *tallies; /* by label, then side; zeroed between groups */
	ARRAY(uint32_t) seen;  /* the labels that the group has */
};

/* The table starts zeroed, and needs releasing even after a failure. */
must_check struct symv_error *share_table_init(struct share_table *table, const struct query_result *result,
					       struct grouping grouping);
void share_table_release(struct share_table *table);
/* Replaces the rows with those of this event. */
must_check struct symv_error *share_table_fill(struct share_table *table, const struct reported_event *event);
/* Keeps so many rows, in their order: the largest, or with a base those that changed most in either direction. */
void share_table_cut(struct share_table *table, size_t count);

/* In points. */
static inline double share_change(const double shares[SIDE_COUNT])
{
	return shares[SIDE_NEW] - shares[SIDE_BASE];
}

static inline double weight_change(const uint64_t weights[SIDE_COUNT])
{
	return (double)weights[SIDE_NEW] - (double)weights[SIDE_BASE];
}
