#include "shared.h"

volatile unsigned long failures;

/* Makes gcc move its callers' unlikely paths to another section, which gives them several ranges. */
__attribute__((cold, noinline)) static void complain(unsigned long value)
{
	failures += mix(value);
}

unsigned long drain(struct ring *ring)
{
	unsigned long total = 0;
	while (ring->head)
		total += mix(ring->items[--ring->head % 16]);
	return total;
}

#ifdef WITH_UNUSED
/* It is longer than the headers before a program's code, so once it is moved to zero it overlaps live code. */
void unused(struct ring *ring)
{
	ring_push(ring, failures);
	__asm__ volatile(".fill 0x1000, 1, 0x90" ::: "memory");
	ring_fill(ring, failures);
	__asm__ volatile(".fill 0x1000, 1, 0x90" ::: "memory");
	ring_push(ring, failures);
}
#endif

unsigned long checked_sum(struct ring *ring, unsigned long count)
{
#ifndef __clang__
	__attribute__((noinline)) unsigned long nested(unsigned long value)
	{
		return mix(value + count);
	}
	count = nested(failures);
#endif
	ring_fill(ring, count);
	if (ring->head > 1000) {
		complain(ring->head);
		ring_push(ring, count);
		complain(count);
	}
	return drain(ring);
}
