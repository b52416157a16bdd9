/* Sorting by a 64-bit key, several times faster than qsort() on the address lists of a batch. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/containers/search.h"
#include "base/scope.h"

struct keyed {
	uint64_t key;
	uint64_t value;
};

/* Stable. False without memory. */
must_check bool sort_keyed(struct keyed *items, size_t count);

/* How many of the sorted items have a key of at most `key`. */
static inline size_t keyed_count_at_most(const struct keyed *items, size_t count, uint64_t key)
{
	return partition_point(i, 0, count, items[i].key <= key);
}

/* How many of the sorted keys are at most `key`. */
static inline size_t count_at_most(const uint64_t *keys, size_t count, uint64_t key)
{
	if (count == 0)
		return 0;
	/* The step compiles to a conditional move, which random lookups cannot mispredict. */
	const uint64_t *base = keys;
	for (; count > 1; count -= count / 2)
		base = base[count / 2] <= key ? base + count / 2 : base;
	return (size_t)(base - keys) + (*base <= key);
}
