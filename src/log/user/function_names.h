/* Comparing what a log calls a function with what a file does. Each tool spells names in its own way. */
#pragma once

#include "identity/identity.h"

/* `offset` is zero if the log gives none. */
must_check struct symv_error *log_compare_function(struct span logged, uint64_t offset,
						   const struct symv_result *result, enum identity *ret);
