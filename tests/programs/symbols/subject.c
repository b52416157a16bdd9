/* -DNAME and -DFACTOR make different programs of it. Needs no C library. */
#ifndef NAME
#define NAME work
#endif
#ifndef FACTOR
#define FACTOR 3
#endif

volatile int sink;

static inline __attribute__((always_inline)) void inlined(int value)
{
	sink = value * FACTOR;
}

static __attribute__((noinline)) void NAME(int value)
{
	inlined(value);
	sink += value;
}

int main(void)
{
	NAME(sink);
	return sink;
}
