/* Spins in WORK alone, beside neighbours that each have a page of their own. */
#include <time.h>

#define SPINNER(name) \
	__attribute__((noipa, aligned(4096))) void name(void) \
	{ \
		for (volatile int i = 0; i < 100000; i++) \
			continue; \
	}

SPINNER(idle_before)
SPINNER(WORK)
SPINNER(idle_after)
SPINNER(idle_last)

int main(void)
{
	while (clock() < CLOCKS_PER_SEC / 8)
		WORK();
}
