#include "base/pages.h"

#include <stdlib.h>

void *pages_allocate(size_t count, size_t item_size)
{
	size_t size;
	if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2)
		return NULL;
	if (size < HUGE_PAGE_SIZE / 2)
		return malloc(size ?: 1);
	size_t huge_size = (size + HUGE_PAGE_SIZE / 2) & -(size_t)HUGE_PAGE_SIZE;
	void *memory;
	if (posix_memalign(&memory, HUGE_PAGE_SIZE, size > huge_size ? size : huge_size))
		return NULL;
	madvise(memory, huge_size, MADV_HUGEPAGE);
	return memory;
}
