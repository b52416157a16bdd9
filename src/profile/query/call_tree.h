/* The stacks of one event, merged from the root as in a flame graph, or from one function. */
#pragma once

#include "profile/query/labels.h"

struct call_node {
	uint32_t label;
	uint32_t depth;               /* zero for a root */
	uint64_t samples[SIDE_COUNT]; /* that end here */
	uint64_t weight[SIDE_COUNT];
	/* Of the new side, with all that lies below the node. */
	uint64_t total_samples;
	uint64_t total_weight;
	uint64_t waiting_weight;
};

/* Each node comes before its children. Release it with free(items). */
typedef ARRAY(struct call_node) call_tree;

/*
 * Siblings are sorted by name. Below the outermost frame stands the thread's name, and below that "[truncated]" if the
 * stack stops short. A comparison leaves thread names out: the two builds of a program often differ in name.
 */
must_check struct symv_error *call_tree_build(struct labels *labels, const struct reported_event *event,
					      call_tree *ret);

enum call_direction {
	TOWARD_CALLERS,
	TOWARD_CALLEES,
};

/*
 * The roots are the labels for which `is_function` holds, and the heaviest sibling comes first. A sample counts once,
 * and a function that calls itself stands once. Callers end in "[truncated]" where a stack stops short.
 */
must_check struct symv_error *call_tree_of_function(struct labels *labels, const struct reported_event *event,
						    const bool *is_function, enum call_direction direction,
						    call_tree *ret);
