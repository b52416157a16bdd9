#include "timeline/mapping_set.h"

#include "base/containers/sort_by_member.h"

void mapping_set_release(struct mapping_set *set)
{
	free(set->mappings.items);
}

bool mapping_set_add(struct mapping_set *set, const struct timeline_mapping *mapping)
{
	struct timeline_mapping clipped = *mapping;
	clipped.range.size = MIN(clipped.range.size, UINT64_MAX - clipped.range.start);
	return clipped.range.size == 0 || array_append(&set->mappings, clipped);
}

static bool collect_bounds(struct mapping_set *set, struct keyed *scratch, struct arena *arena)
{
	size_t count = 0;
	for (size_t i = 0; i < set->mappings.count; i++) {
		const struct event_mapping *range = &set->mappings.items[i].range;
		scratch[count++].key = range->start;
		scratch[count++].key = range->start + range->size;
	}
	uint64_t *bounds = arena_array(arena, count, sizeof(*bounds));
	if (!bounds || !sort_keyed(scratch, count))
		return false;
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++)
		if (i == 0 || scratch[i].key != scratch[i - 1].key)
			bounds[distinct++] = scratch[i].key;
	set->bounds = bounds;
	set->leaf_count = distinct - 1;
	return true;
}

/* The leaf that starts at or holds the address, numbered as a node: the root is 1, and n has children 2n and 2n + 1. */
static size_t leaf_node(const struct mapping_set *set, uint64_t address)
{
	return set->leaf_count + count_at_most(set->bounds, set->leaf_count + 1, address) - 1;
}

enum {
	MOST_COVERING_NODES = 2 * 64
};

/* The few nodes that together span exactly the mapping. */
static size_t covering_nodes(const struct mapping_set *set, size_t mapping, size_t ret[static MOST_COVERING_NODES])
{
	const struct event_mapping *range = &set->mappings.items[mapping].range;
	size_t count = 0;
	size_t end = leaf_node(set, range->start + range->size);
	for (size_t first = leaf_node(set, range->start); first < end; first /= 2, end /= 2) {
		if (first & 1)
			ret[count++] = first++;
		if (end & 1)
			ret[count++] = --end;
	}
	return count;
}

static bool fill_nodes(struct mapping_set *set, struct arena *arena)
{
	size_t node_count = 2 * set->leaf_count;
	size_t nodes[MOST_COVERING_NODES];
	uint32_t *places = arena_array(arena, node_count + 1, sizeof(*places));
	if (!places)
		return false;
	for (size_t i = 0; i < set->mappings.count; i++)
		for (size_t n = covering_nodes(set, i, nodes); n--;)
			places[nodes[n]]++;
	for (size_t node = 1; node <= node_count; node++)
		if (__builtin_add_overflow(places[node], places[node - 1], &places[node]))
			return false;
	uint32_t *entries = arena_array(arena, places[node_count], sizeof(*entries));
	if (!entries)
		return false;
	/* Filling backwards turns each node's end into its start. */
	for (size_t i = set->mappings.count; i--;)
		for (size_t n = covering_nodes(set, i, nodes); n--;)
			entries[--places[nodes[n]]] = (uint32_t)i;
	set->node_starts = places;
	set->entries = entries;
	return true;
}

bool mapping_set_seal(struct mapping_set *set, struct arena *arena)
{
	if (set->mappings.count == 0)
		return true;
	auto_free struct keyed *scratch = calloc(set->mappings.count, 2 * sizeof(*scratch));
	return scratch && array_sort_by_member(&set->mappings, time_ns) && collect_bounds(set, scratch, arena) &&
	       fill_nodes(set, arena);
}

const struct timeline_mapping *mapping_set_find(const struct mapping_set *set, uint64_t address, uint64_t time_ns,
						uint64_t *until_ns)
{
	if (set->leaf_count == 0 || address < set->bounds[0] || address >= set->bounds[set->leaf_count])
		return NULL;
	const struct timeline_mapping *mappings = set->mappings.items;
	const struct timeline_mapping *latest = NULL;
	for (size_t node = leaf_node(set, address); node; node /= 2) {
		size_t low = partition_point(i, set->node_starts[node], set->node_starts[node + 1],
					     mappings[set->entries[i]].time_ns <= time_ns);
		if (low < set->node_starts[node + 1])
			*until_ns = MIN(*until_ns, mappings[set->entries[low]].time_ns);
		if (low > set->node_starts[node] && (!latest || &mappings[set->entries[low - 1]] > latest))
			latest = &mappings[set->entries[low - 1]];
	}
	return latest;
}
