/* Spends a fixed amount of CPU time in one inlined function. */
#include <time.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void inner(void)
{
	for (int i = 0; i < 1000000; i++)
		sink += i;
}

__attribute__((noinline)) void outer(void)
{
	inner();
}

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 10)
		outer();
	return 0;
}
