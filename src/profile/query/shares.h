/* The self and total share of each function or line. */
#pragma once

#include "profile/query/labels.h"

struct share_row {
	const struct label *label;
	uint64_t self_samples;
	double self[SIDE_COUNT]; /* percent */
	double total[SIDE_COUNT];
};

struct share_table {
	ARRAY(struct share_row) rows; /* the largest self share first; or, with a base, what grew most */
	struct labels labels;
	uint32_t no_stack;     /* the label of samples without frames */
	struct tally *tallies; /* by label, then side; zeroed between events */
	ARRAY(uint32_t) seen;  /* the labels that the event has */
};

/* The table starts zeroed, and needs releasing even after a failure. */
must_check struct symv_error *share_table_init(struct share_table *table, const struct query_result *result,
					       bool by_line);
void share_table_release(struct share_table *table);
/* Replaces the rows with those of this event. */
void share_table_fill(struct share_table *table, const struct reported_event *event);

static inline double share_change(const double shares[SIDE_COUNT])
{
	return shares[SIDE_NEW] - shares[SIDE_BASE];
}
