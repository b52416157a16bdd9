/* A stable sort of structs by one of their uint64_t members. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/containers/sort.h"

must_check static inline bool sort_by_key_at(void *items, size_t count, size_t item_size, size_t key_offset)
{
	if (count == 0)
		return true;
	auto_free struct keyed *order = calloc(count, sizeof(*order));
	auto_free uint8_t *unsorted = malloc(count * item_size);
	if (!order || !unsorted)
		return false;
	memcpy(unsorted, items, count * item_size);
	for (size_t i = 0; i < count; i++) {
		memcpy(&order[i].key, unsorted + i * item_size + key_offset, sizeof(order[i].key));
		order[i].value = i;
	}
	if (!sort_keyed(order, count))
		return false;
	for (size_t i = 0; i < count; i++)
		memcpy((uint8_t *)items + i * item_size, unsorted + order[i].value * item_size, item_size);
	return true;
}

/* Of an ARRAY. False without memory. */
#define array_sort_by_member(array, member) \
	sort_by_key_at((array)->items, (array)->count, sizeof(*(array)->items), \
		       _Generic((array)->items->member, uint64_t \
				: offsetof(__typeof__(*(array)->items), member)))
