/* Growable arrays: `ARRAY(struct row) rows = { 0 };`, released with free(rows.items). */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/scope.h"

#define ARRAY(type) \
	struct { \
		type *items; \
		size_t count; \
		size_t capacity; \
	}

/* `items` points at the array's pointer. On failure the array is unchanged. */
must_check bool array_grow(void *items, size_t *capacity, size_t needed, size_t item_size);

/* False without memory. */
#define array_reserve(array, needed) \
	(likely((needed) <= (array)->capacity) || \
	 array_grow(&(array)->items, &(array)->capacity, (needed), sizeof(*(array)->items)))

/* False without memory. Variadic, so that the item can be a compound literal. */
#define array_append(array, ...) \
	(array_reserve(array, (array)->count + 1) \
		 ? ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true) \
		 : false)

/* For a local array; `items` is its first member. */
#define auto_array scoped(free_scoped)

/* qsort(), which also accepts the NULL of an empty array. */
void array_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));
