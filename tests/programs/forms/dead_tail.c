/* gcc puts main in a section of its own. The linker discards the rest, which is larger than the address of main. */
volatile int sink;

static inline void step(void)
{
	sink = sink * 7 + 1;
}

int main(void)
{
#pragma GCC unroll 32
	for (int i = 0; i < 32; i++)
		step();
	return 0;
}

#define DEAD(number) \
	void dead_##number(void) \
	{ \
		sink += 1##number; \
	}
#define FOUR(prefix) DEAD(prefix##0) DEAD(prefix##1) DEAD(prefix##2) DEAD(prefix##3)
#define SIXTEEN(prefix) FOUR(prefix##0) FOUR(prefix##1) FOUR(prefix##2) FOUR(prefix##3)
#define SIXTY_FOUR(prefix) SIXTEEN(prefix##0) SIXTEEN(prefix##1) SIXTEEN(prefix##2) SIXTEEN(prefix##3)

SIXTY_FOUR(0)
SIXTY_FOUR(1)
SIXTY_FOUR(2)
