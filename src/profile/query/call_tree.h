/* The stacks of one event, merged from the root: what folded stacks and the flame graph both show. */
#pragma once

#include "profile/query/labels.h"

struct call_node {
	uint32_t label;
	uint32_t depth;               /* zero for a root */
	uint64_t samples[SIDE_COUNT]; /* that end here */
	uint64_t weight[SIDE_COUNT];
};

/* Each node comes before its children, and siblings are sorted by name. Release it with free(items). */
typedef ARRAY(struct call_node) call_tree;

/*
 * Below the outermost frame stands the thread's name, and below that "[truncated]" if the stack stops short.
 * A comparison leaves thread names out: the two builds of a program often differ in name.
 */
must_check struct symv_error *call_tree_build(struct labels *labels, const struct reported_event *event,
					      call_tree *ret);
