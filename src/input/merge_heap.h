/* Merges sorted runs: a heap of (time, run), in which the lower run wins a tie. All zeros is empty. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/sort.h"

struct merge_heap {
	ARRAY(struct keyed) entries;
};

void merge_heap_release(struct merge_heap *heap);
/* False without memory. */
must_check bool merge_heap_push(struct merge_heap *heap, uint64_t time, uint64_t run);
/* Gives the top run its next time. */
void merge_heap_raise_top(struct merge_heap *heap, uint64_t time);
void merge_heap_pop(struct merge_heap *heap);

/* NULL if it is empty. */
static inline const struct keyed *merge_heap_top(const struct merge_heap *heap)
{
	return heap->entries.count ? heap->entries.items : NULL;
}
