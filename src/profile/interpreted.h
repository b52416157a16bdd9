/* The locations of interpreted code, which bring their names with them, and the interpreter's own frames around them.
 */
#pragma once

#include "profile/frame_table.h"

/* For a location whose kind is FRAME_PYTHON or FRAME_MARKER. NULL without memory. */
const struct symv_result *interpreted_result(const struct frame_table *table, const struct location_key *key,
					     struct arena *arena);

/* Takes the frames of an interpreter's own file out of each stack that has the frames which it interprets. */
must_check struct symv_error *fold_interpreter_frames(const struct profile_location *locations,
						      struct profile_stack *stacks, size_t stack_count,
						      struct arena *arena);
/* Whether folding would take out a frame of the function, which may be NULL. */
bool is_interpreters_own(const struct profile_location *locations, const struct profile_stack *stacks,
			 size_t stack_count, const char *function);
