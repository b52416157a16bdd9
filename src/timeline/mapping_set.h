/*
 * Mappings that overlap in address and replace each other in time. A segment tree over the mappings' boundaries
 * answers in O(log² n), and takes O(n log n) memory however they overlap. All zeros is an empty set.
 */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "timeline/timeline.h"

struct mapping_set {
	ARRAY(struct timeline_mapping) mappings; /* once sealed, in time order */
	const uint64_t *bounds;                  /* leaf i runs from bounds[i] to bounds[i + 1] */
	size_t leaf_count;
	const uint32_t *node_starts; /* node n holds entries from node_starts[n] to node_starts[n + 1] */
	const uint32_t *entries;     /* indexes of the mappings that cover the whole node, ascending */
};

void mapping_set_release(struct mapping_set *set);

/* False without memory. Of two with one time, the one added later wins. */
must_check bool mapping_set_add(struct mapping_set *set, const struct timeline_mapping *mapping);
must_check bool mapping_set_seal(struct mapping_set *set, struct arena *arena);

/* The last mapping over the address up to that time, or NULL. Lowers `*until_ns` to the time of the next one. */
const struct timeline_mapping *mapping_set_find(const struct mapping_set *set, uint64_t address, uint64_t time_ns,
						uint64_t *until_ns);
