#include "profile/query/call_tree.h"

#include "base/containers/map.h"
#include "base/containers/sort.h"

#define TOP 0 /* the node that the roots hang from */

struct growing_node {
	struct call_node node;
	uint32_t parent;
	uint32_t last_used_child; /* most callers have one usual callee, which this finds without hashing */
	uint32_t first_child;
	uint32_t next_sibling;
};

struct growing_tree {
	struct labels *labels;
	ARRAY(struct growing_node) nodes;
	struct map children; /* by parent and label */
};

static void growing_tree_release(struct growing_tree *tree)
{
	free(tree->nodes.items);
	map_release(&tree->children);
}

/* Moves `*node` to its child with this label. */
static struct symv_error *descend(struct growing_tree *tree, uint32_t *node, uint32_t label)
{
	uint32_t parent = *node;
	*node = tree->nodes.items[parent].last_used_child;
	if (*node != TOP && tree->nodes.items[*node].node.label == label)
		return NULL;
	uint64_t key = (uint64_t)parent << 32 | label;
	uint64_t child = map_get(&tree->children, key);
	if (child == MAP_ABSENT) {
		child = tree->nodes.count;
		uint32_t depth = parent == TOP ? 0 : tree->nodes.items[parent].node.depth + 1;
		struct growing_node added = { .node = { .label = label, .depth = depth }, .parent = parent };
		if (child == UINT32_MAX || !array_append(&tree->nodes, added) || !map_put(&tree->children, key, child))
			return error_no_memory();
	}
	*node = tree->nodes.items[parent].last_used_child = (uint32_t)child;
	return NULL;
}

static struct symv_error *descend_to_placeholder(struct growing_tree *tree, uint32_t *node, const char *name)
{
	uint32_t label;
	TRY(labels_add_placeholder(tree->labels, name, &label));
	return descend(tree, node, label);
}

static void end_at(struct growing_tree *tree, uint32_t node, const struct event_side *event, enum side side,
		   const struct profile_count *count)
{
	tree->nodes.items[node].node.samples[side] += count->samples;
	tree->nodes.items[node].node.weight[side] += event_weight(event, count);
	if (side == SIDE_NEW && event->profile->types[count->type].unit == UNIT_WAIT_TIME)
		tree->nodes.items[node].node.waiting_weight += event_weight(event, count);
}

static struct symv_error *add_count(struct growing_tree *tree, const struct event_side *event, enum side side,
				    const struct profile_count *count)
{
	const struct profile_stack *stack = &event->profile->stacks[count->stack];
	const char *comm = event->profile->threads[count->thread].comm;
	uint32_t node = TOP;
	if (stack->truncated)
		TRY(descend_to_placeholder(tree, &node, LABEL_TRUNCATED_NAME));
	if (!tree->labels->comparing || stack->depth == 0)
		TRY(descend_to_placeholder(tree, &node, comm[0] ? comm : "[unknown]"));
	for (size_t i = stack->depth; i-- > 0;) {
		struct label_run run = tree->labels->of_location[side][stack->locations[i]];
		for (size_t j = run.count; j-- > 0;)
			TRY(descend(tree, &node, run.labels[j]));
	}
	if (stack->is_unsampled)
		TRY(descend(tree, &node, tree->labels->unsampled));
	end_at(tree, node, event, side, count);
	return NULL;
}

/* Walks the stack in one direction, and starts a path at the first frame of the function. */
static struct symv_error *add_relatives(struct growing_tree *tree, const struct event_side *event,
					const struct profile_count *count, const bool *is_function,
					enum call_direction direction)
{
	const struct profile_stack *stack = &event->profile->stacks[count->stack];
	bool outward = direction == TOWARD_CALLERS;
	uint32_t node = TOP;
	for (size_t i = 0; i < stack->depth; i++) {
		struct label_run run =
			tree->labels->of_location[SIDE_NEW][stack->locations[outward ? i : stack->depth - 1 - i]];
		for (size_t j = 0; j < run.count; j++) {
			uint32_t label = run.labels[outward ? j : run.count - 1 - j];
			if (node == TOP ? is_function[label] : tree->nodes.items[node].node.label != label)
				TRY(descend(tree, &node, label));
		}
	}
	if (node == TOP)
		return NULL;
	if (outward && stack->truncated)
		TRY(descend_to_placeholder(tree, &node, LABEL_TRUNCATED_NAME));
	end_at(tree, node, event, SIDE_NEW, count);
	return NULL;
}

/* A node is made after its parent, so going backward finds its own total complete. */
static void sum_totals(struct growing_tree *tree)
{
	for (size_t i = tree->nodes.count; --i != TOP;) {
		struct call_node *node = &tree->nodes.items[i].node;
		struct call_node *parent = &tree->nodes.items[tree->nodes.items[i].parent].node;
		node->total_samples += node->samples[SIDE_NEW];
		node->total_weight += node->weight[SIDE_NEW];
		parent->total_samples += node->total_samples;
		parent->total_weight += node->total_weight;
		parent->waiting_weight += node->waiting_weight;
	}
}

static int compare_labels(const void *a, const void *b)
{
	const struct label *x = *(const struct label *const *)a;
	const struct label *y = *(const struct label *const *)b;
	int order = strcmp(x->name, y->name);
	if (order)
		return order;
	return x->line != y->line ? COMPARE(x->line, y->line) : COMPARE(x, y);
}

/* Each label's place in alphabetical order. NULL without memory. */
static uint32_t *rank_labels(const struct labels *labels)
{
	size_t count = labels->list.count;
	auto_free const struct label **sorted = calloc(count + 1, sizeof(const struct label *));
	uint32_t *ranks = sorted ? calloc(count + 1, sizeof(*ranks)) : NULL;
	if (!ranks)
		return NULL;
	for (size_t i = 0; i < count; i++)
		sorted[i] = &labels->list.items[i];
	array_sort(sorted, count, sizeof(const struct label *), compare_labels);
	for (uint32_t i = 0; i < count; i++)
		ranks[sorted[i] - labels->list.items] = i;
	return ranks;
}

static struct symv_error *link_siblings(struct growing_tree *tree, bool heaviest_first)
{
	struct growing_node *nodes = tree->nodes.items;
	size_t count = tree->nodes.count - 1;
	auto_free uint32_t *ranks = rank_labels(tree->labels);
	auto_free struct keyed *order = calloc(count + 1, sizeof(*order));
	if (!ranks || !order)
		return error_no_memory();
	for (size_t i = 1; i <= count; i++)
		order[i - 1] = (struct keyed){ ranks[nodes[i].node.label], i };
	if (!sort_keyed(order, count))
		return error_no_memory();
	for (size_t i = 0; heaviest_first && i < count; i++)
		order[i].key = UINT64_MAX - nodes[order[i].value].node.total_weight;
	if (heaviest_first && !sort_keyed(order, count))
		return error_no_memory();
	for (size_t i = count; i-- > 0;) {
		struct growing_node *node = &nodes[order[i].value];
		node->next_sibling = nodes[node->parent].first_child;
		nodes[node->parent].first_child = (uint32_t)order[i].value;
	}
	return NULL;
}

static uint32_t next_in_preorder(const struct growing_node *nodes, uint32_t node)
{
	if (nodes[node].first_child != TOP)
		return nodes[node].first_child;
	while (node != TOP && nodes[node].next_sibling == TOP)
		node = nodes[node].parent;
	return nodes[node].next_sibling;
}

static struct symv_error *list_nodes(struct growing_tree *tree, bool heaviest_first, call_tree *ret)
{
	sum_totals(tree);
	TRY(link_siblings(tree, heaviest_first));
	const struct growing_node *nodes = tree->nodes.items;
	for (uint32_t node = nodes[TOP].first_child; node != TOP; node = next_in_preorder(nodes, node)) {
		if (!array_append(ret, nodes[node].node))
			return error_no_memory();
	}
	return NULL;
}

struct symv_error *call_tree_build(struct labels *labels, const struct reported_event *event, call_tree *ret)
{
	scoped(growing_tree_release) struct growing_tree tree = { .labels = labels };
	if (!array_append(&tree.nodes, (struct growing_node){ 0 }))
		return error_no_memory();
	for (enum side side = 0; side < SIDE_COUNT; side++) {
		for (size_t i = 0; i < event->sides[side].count_count; i++)
			TRY(add_count(&tree, &event->sides[side], side, event->sides[side].counts[i]));
	}
	return list_nodes(&tree, false, ret);
}

struct symv_error *call_tree_of_function(struct labels *labels, const struct reported_event *event,
					 const bool *is_function, enum call_direction direction, call_tree *ret)
{
	scoped(growing_tree_release) struct growing_tree tree = { .labels = labels };
	if (!array_append(&tree.nodes, (struct growing_node){ 0 }))
		return error_no_memory();
	const struct event_side *side = &event->sides[SIDE_NEW];
	for (size_t i = 0; i < side->count_count; i++)
		TRY(add_relatives(&tree, side, side->counts[i], is_function, direction));
	return list_nodes(&tree, true, ret);
}
