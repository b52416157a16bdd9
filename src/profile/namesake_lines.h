/*
 * Most formats show no lines, and reading them costs a third more. But only their files tell two functions of one name
 * from two copies of one function, so the few locations that have such a name get lines all the same.
 */
#pragma once

#include "model/profile.h"

/* Names those locations again, in a batch that gives lines. `wanted` is what each location's result came from. */
must_check struct symv_error *give_lines_to_namesakes(struct symv_batch *batch, const struct symv_location *wanted,
						      struct profile_location *locations, size_t count);
