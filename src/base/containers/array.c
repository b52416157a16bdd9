#include "base/containers/array.h"

#include <stdint.h>
#include <string.h>

#include "base/pages.h"

bool array_grow(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	size_t grown = MAX(needed, *capacity < SIZE_MAX / 2 ? MAX(*capacity * 2, 8) : needed);
	void *memory;
	memcpy(&memory, items, sizeof(memory));
	memory = memory ? reallocarray(memory, grown, item_size) : pages_allocate(grown, item_size);
	if (!memory)
		return false;
	memcpy(items, &memory, sizeof(memory));
	*capacity = grown;
	return true;
}

void array_sort(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *))
{
	if (count > 1)
		qsort(items, count, item_size, compare);
}
