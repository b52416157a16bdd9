#include "base/containers/sort.h"

#include <string.h>

#include "base/pages.h"

enum {
	DIGIT_BITS = 11,
	DIGITS = 1 << DIGIT_BITS,
	SMALL_SORT = 64
};

static void insertion_sort(struct keyed *items, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct keyed item = items[i];
		size_t place = i;
		for (; place && items[place - 1].key > item.key; place--)
			items[place] = items[place - 1];
		items[place] = item;
	}
}

static void distribute(const struct keyed *from, struct keyed *to, size_t count, unsigned int shift)
{
	size_t places[DIGITS] = { 0 };
	for (size_t i = 0; i < count; i++)
		places[from[i].key >> shift & (DIGITS - 1)]++;
	for (size_t digit = 0, total = 0; digit < DIGITS; digit++) {
		size_t size = places[digit];
		places[digit] = total;
		total += size;
	}
	for (size_t i = 0; i < count; i++)
		to[places[from[i].key >> shift & (DIGITS - 1)]++] = from[i];
}

/* A radix sort over only the bits that differ: addresses in one object share most of theirs. */
bool sort_keyed(struct keyed *items, size_t count)
{
	if (count <= SMALL_SORT) {
		insertion_sort(items, count);
		return true;
	}
	uint64_t differing = 0;
	bool sorted = true;
	for (size_t i = 1; i < count; i++) {
		differing |= items[i].key ^ items[0].key;
		sorted &= items[i - 1].key <= items[i].key;
	}
	if (sorted)
		return true;
	auto_free struct keyed *spare = pages_allocate(count, sizeof(*spare));
	if (!spare)
		return false;
	struct keyed *from = items;
	struct keyed *to = spare;
	while (differing) {
		unsigned int shift = (unsigned int)__builtin_ctzll(differing);
		distribute(from, to, count, shift);
		differing &= ~((uint64_t)(DIGITS - 1) << shift);
		struct keyed *filled = to;
		to = from;
		from = filled;
	}
	if (from != items)
		memcpy(items, from, count * sizeof(*items));
	return true;
}
