/* How near a mistyped word is to a known one. */
#pragma once

#include "base/span.h"

#define EDIT_DISTANCE_LONGEST_WORD 64

/* How many letters must be added, dropped or changed. `b` is cut to the longest word. */
size_t edit_distance(struct span a, struct span b);
