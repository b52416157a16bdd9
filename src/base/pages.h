/* Hints that make memory ready before it is used. */
#pragma once

#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/span.h"

enum {
	PREFETCH_STEP = 64, /* a cache line */
	HUGE_PAGE_SIZE = 2 << 20,
};

/* As reallocarray(NULL, ...), for memory that is about to be filled. Huge pages fault in a tenth of the time. */
void *pages_allocate(size_t count, size_t item_size);

/* Always inlined, since GCC drops a call to a function that only prefetches. */
static inline __attribute__((always_inline)) void span_prefetch(struct span bytes)
{
	for (size_t offset = 0; offset < bytes.size; offset += PREFETCH_STEP)
		__builtin_prefetch(bytes.data + offset);
}

/*
 * For a fresh hash table. Its slots are read before they are written, so each page would otherwise fault twice.
 * Where the kernel cannot do this, they still do.
 */
static inline void pages_populate(void *memory, size_t size)
{
#ifdef MADV_POPULATE_WRITE
	size_t into_page = (uintptr_t)memory % (size_t)getpagesize();
	madvise((uint8_t *)memory - into_page, size + into_page, MADV_POPULATE_WRITE);
#else
	(void)memory;
	(void)size;
#endif
}
