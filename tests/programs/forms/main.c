/* Needs no C library, so that it also links for other machines. It is only ever read, never run. */
#include "shared.h"

volatile unsigned long input;

__attribute__((noinline)) static unsigned long churn(struct ring *ring)
{
	ring_fill(ring, input);
	return drain(ring);
}

int main(void)
{
	static struct ring ring;
	unsigned long total = churn(&ring);
	for (unsigned long round = 0; round < input; round++) {
		ring_push(&ring, total);
		total += checked_sum(&ring, round);
	}
	return (int)total;
}
