/* Address intervals that may overlap, and the one fixed way in which an overlap is decided. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/sort.h"

struct interval {
	uint64_t start;
	uint64_t end;
	uint32_t value;
};

typedef ARRAY(struct interval) interval_array;

/* Memory that one flattening leaves for the next. All zeros is empty. */
struct flattener {
	ARRAY(struct keyed) order; /* afterwards, the start and the index of each interval, by start */
	ARRAY(struct interval) heap;
};

void flattener_release(struct flattener *flattener);

/*
 * Appends ascending, disjoint intervals that give each covered address the lowest value that covers it. So the value at
 * an address does not depend on intervals that lie elsewhere. False without memory.
 */
must_check bool intervals_flatten(struct flattener *flattener, const struct interval *intervals, size_t count,
				  interval_array *ret);

/* Among flattened intervals, the first that ends after the address; `count` if none does. */
static inline size_t intervals_seek(const struct interval *intervals, size_t count, uint64_t address)
{
	if (count == 0)
		return 0;
	const struct interval *base = intervals;
	for (; count > 1; count -= count / 2)
		base = base[count / 2].end <= address ? base + count / 2 : base;
	return (size_t)(base - intervals) + (base->end <= address);
}

/* The addresses that a pass over a unit is for: these ascending ones, or all if there is no array. */
struct filter {
	const uint64_t *addresses;
	size_t count;
};

/* How many of the addresses lie below `address`. */
static inline size_t filter_rank(struct filter filter, uint64_t address)
{
	return address ? count_at_most(filter.addresses, filter.count, address - 1) : 0;
}

static inline bool filter_hits(struct filter filter, uint64_t start, uint64_t end)
{
	if (!filter.addresses)
		return true;
	size_t first = filter_rank(filter, start);
	return first < filter.count && filter.addresses[first] < end;
}
