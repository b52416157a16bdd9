/*
 * A program, or with -DLIBRARY its library, that spends its time in inlined functions, in libc and in the kernel. Each
 * prints where it was loaded. A comment "at NAME" marks the line that the deepest chain has for that function.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define INLINED static inline __attribute__((always_inline))
#define OUTLINED __attribute__((noinline))

extern const char load_address[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
unsigned long library_work(unsigned long state);
void library_announce(void);

INLINED unsigned long scramble(unsigned long state, unsigned long salt)
{
	return (state ^ state >> 29) * 6364136223846793005UL + salt; /* at scramble */
}

INLINED unsigned long repeat(unsigned long state)
{
	for (unsigned long i = 0; i < 200000; i++)
		state = scramble(state, i); /* at repeat */
	return state;
}

#ifdef LIBRARY

INLINED unsigned long wrap(unsigned long state)
{
	return repeat(state + 1); /* at wrap */
}

unsigned long library_work(unsigned long state)
{
	return wrap(state); /* at library_work */
}

void library_announce(void)
{
	printf("libinlined.so %p\n", (const void *)load_address);
}

#else

OUTLINED static unsigned long program_work(unsigned long state)
{
	return repeat(state); /* at program_work */
}

int main(int argc, char **argv)
{
	static char bytes[4 << 20];
	int zeros = open("/dev/zero", O_RDONLY);
	printf("inlined %p\n", (const void *)load_address);
	library_announce();
	volatile unsigned long state = 1;
	for (long end = argc > 1 ? atol(argv[1]) * (CLOCKS_PER_SEC / 1000) : 0; clock() < end;) {
		state = library_work(program_work(state));
		for (int i = 0; i < 10000; i++)
			state += (unsigned long)random();
		if (read(zeros, bytes, sizeof(bytes)) < 0)
			return 1;
	}
	return 0;
}

#endif
