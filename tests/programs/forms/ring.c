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

/* Nothing calls it. It is longer than the headers before a program's code, so its ranges from zero overlap live code.
 */
#define FOUR_TIMES(statement) statement statement statement statement
void discarded(struct ring *ring)
{
	FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(FOUR_TIMES(ring_push(ring, failures);))))
}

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
