/*
 * Most formats show no lines, and reading them costs a third more. But only their files tell two functions of one name
 * from two copies of one function, so the few locations that have such a name get lines all the same.
 */
#pragma once

#include "base/containers/array.h"
#include "model/profile.h"

typedef ARRAY(uint32_t) location_numbers;

/* Appends the locations that have a function whose name another function of the same object has too. */
must_check struct symv_error *find_namesakes(const struct profile_location *locations, size_t count,
					     location_numbers *ret);
