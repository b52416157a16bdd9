/* Why a query selects nothing, and what there is to choose from. */
#pragma once

#include "output/summary.h"
#include "profile/query/query.h"

/* `whole` is the profile before the query ran. False in `*ret_told` if the query has no part in its being empty. */
must_check struct symv_error *choices_visit(const struct query *query, const struct profile *whole,
					    summary_visitor *visit, void *context, bool *ret_told);
/* "cpu-clock, page-faults", or "none". */
void format_event_choices(struct buffer *out, const struct recording *recording);
