/* Searching what sort_keyed() has sorted. */
#pragma once

#include "base/sort.h"

/* How many of the sorted items have a key of at most `key`. */
static inline size_t keyed_count_at_most(const struct keyed *items, size_t count, uint64_t key)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (items[middle].key <= key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
