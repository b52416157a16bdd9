/*
 * One function, work_NAME, for a program or a library. Builds with different -DNAME and -DSEED have the same layout, so
 * reading the wrong file gives a wrong name. It has no relocations, so it runs wherever its bytes are put.
 */
#include "spin_code.h"

#ifndef SEED
#define SEED 0
#endif

#define JOIN(a, b) a##b
#define WORK(name) JOIN(work_, name)
#define QUOTE(text) #text
#define TEXT(text) QUOTE(text)

__attribute__((section("spin"), noinline)) static unsigned long WORK(NAME)(unsigned long state)
{
	for (unsigned long i = 0; i < 200000; i++)
		state = state * 6364136223846793005UL + (i ^ SEED);
	return state;
}

extern const char section_end[] __asm__("__stop_spin") __attribute__((visibility("hidden")));

const struct code spin_code = { TEXT(WORK(NAME)), WORK(NAME), section_end };
