/* A hot loop with an inlined function and a call, for annotate. */
#include <stdlib.h>

static inline unsigned int mix(unsigned int value)
{
	return value * 2654435761U ^ value >> 7; /* mixes */
}

static __attribute__((noinline)) unsigned int crunch(unsigned int rounds)
{
	unsigned int sum = 0;
	/* A comment with <b> & "quotes". */
	for (unsigned int i = 0; i < rounds; i++) {
		sum += mix(sum + i); /* inlines */
		if (i % 64 == 0)
			sum += (unsigned int)rand(); /* calls */
	}
	return sum;
}

int main(int argc, char **argv)
{
	(void)argv;
	return crunch((unsigned int)argc * 100000000) == 1;
}
