/* What a profile lacks, and what would fix it. */
#pragma once

#include "model/profile.h"

/* The remedy is NULL if there is none. Both can quote the input's bytes. */
typedef void summary_visitor(void *context, const char *finding, const char *remedy);

/* Unnamed frames go by object and reason: the largest `group_limit` groups, and a count of the others. */
must_check struct symv_error *summary_visit(const struct profile *profile, size_t group_limit, summary_visitor *visit,
					    void *context);
