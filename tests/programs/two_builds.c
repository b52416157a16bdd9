/* Three functions with fixed amounts of work. -DSLOWER doubles that of one which is not the largest. */
#include <stdlib.h>

#ifdef SLOWER
#define PARSE_WORK 2
#else
#define PARSE_WORK 1
#endif

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void work(unsigned long amount)
{
	unsigned long state = sink;
	for (unsigned long i = 0; i < amount * 20000; i++)
		state = state * 6364136223846793005UL + i;
	sink = state;
}

__attribute__((noinline)) static void parse(unsigned long amount)
{
	work(amount * PARSE_WORK);
}

__attribute__((noinline)) static void render(unsigned long amount)
{
	work(amount * 3);
}

__attribute__((noinline)) static void store(unsigned long amount)
{
	work(amount + 1);
}

int main(int argc, char **argv)
{
	for (int rounds = argc > 1 ? atoi(argv[1]) : 1; rounds > 0; rounds--) {
		parse(2);
		render(1);
		store(1);
	}
	return 0;
}
