/* Code that several functions were folded into is the one that its caller's debug information says was called. */
#pragma once

#include "profile/frame_table.h"

typedef ARRAY(struct profile_location) profile_location_list;

/*
 * Appends a location for each function that is picked, and points the stacks at it. `locations` starts as the named
 * locations of the table, and `stacks` are all of its stacks.
 */
must_check struct symv_error *pick_twins(const struct frame_table *table, profile_location_list *locations,
					 struct profile_stack *stacks, size_t stack_count, struct arena *arena);
