/* Finding the function that a user names. */
#pragma once

#include "profile/query/labels.h"

/*
 * Sets `ret[label]` for the labels that `wanted` names. A whole name or symbol comes first. Failing that, it may lack
 * its parameters, template arguments and compiler suffixes, and then its namespaces too. If it still names none, the
 * error lists the names that come near.
 */
must_check struct symv_error *labels_find_function(const struct labels *labels, const struct profile *profile,
						   const char *wanted, bool *ret);
/* Its two halves. Only labels that are set in `among` are matched, unless that is NULL. */
must_check struct symv_error *labels_match_function(const struct labels *labels, const struct profile *profile,
						    const char *wanted, const bool *among, bool *ret);
must_check struct symv_error *labels_refuse_function(const struct labels *labels, const char *wanted);

/* Appends "a::f" of "void a<int>::f(int) const". An operator's brackets are part of its name. */
void format_bare_name(struct buffer *out, struct span name);
