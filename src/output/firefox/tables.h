/*
 * The Firefox Profiler's "processed" format. firefox.c writes the profile and a track for each thread. In the version
 * that Perfetto also reads, each track has its own tables of stacks, frames, functions and strings, which this builds.
 */
#pragma once

#include "base/containers/map.h"
#include "output/json.h"
#include "profile/query/labels.h"

enum firefox_category {
	CATEGORY_OTHER,
	CATEGORY_USER,
	CATEGORY_KERNEL,
	CATEGORY_UNNAMED,
	CATEGORY_WAITING,
	CATEGORY_COUNT
};

#define FIREFOX_NONE UINT32_MAX

/* It starts as zeros, but for the first two members. Running out of memory is sticky, in `failed`. */
struct firefox_tables {
	const struct profile *profile;
	const struct labels *labels;
	struct intern_table strings;
	struct intern_table resources; /* each of these has the keys that tables.c describes */
	struct intern_table functions;
	struct intern_table frames;
	struct intern_table stacks;
	struct map of_profile_stack;
	bool failed;
};

void firefox_tables_release(struct firefox_tables *tables);
/* The row of the stack's innermost frame, which for a wait is in the category of waiting. */
uint32_t firefox_tables_add_stack(struct firefox_tables *tables, uint32_t profile_stack, bool is_wait);
/* As members of the track's object. */
void firefox_tables_put(struct json *json, const struct firefox_tables *tables);
