/*
 * Spends CPU time on some hundred call paths, with inlined functions, the C library and system calls.
 *
 *   call_tree MILLISECONDS [THREADS]
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static volatile unsigned long sink;
static long budget_ms;

static inline unsigned long stir(unsigned long value)
{
	return (value ^ (value >> 29)) * 0x9e3779b97f4a7c15UL;
}

static inline unsigned long stir_often(unsigned long value, int count)
{
	for (int i = 0; i < count; i++)
		value = stir(value + sink);
	return value;
}

NOINLINE static void compute(unsigned int path)
{
	sink = stir_often(path, 4000);
}

NOINLINE static void print(unsigned int path)
{
	char text[64];
	for (int i = 0; i < 10; i++)
		sink += (unsigned long)snprintf(text, sizeof(text), "%u %f", path, (double)i / 7);
}

NOINLINE static void ask_kernel(unsigned int path)
{
	sink += (unsigned long)access("/no/such/file", F_OK) + path;
}

NOINLINE static void level_0(unsigned int path)
{
	compute(path);
	print(path);
	ask_kernel(path);
	sink++;
}

#define SIDE(name, next) \
	NOINLINE static void name(unsigned int path) \
	{ \
		next(path >> 1); \
		sink = stir_often(sink, sizeof(#name)); \
	}
#define LEVEL(number, next) \
	SIDE(left_##number, next) \
	SIDE(right_##number, next) \
	NOINLINE static void level_##number(unsigned int path) \
	{ \
		(path & 1 ? left_##number : right_##number)(path); \
		sink++; \
	}

LEVEL(1, level_0)
LEVEL(2, level_1)
LEVEL(3, level_2)
LEVEL(4, level_3)
LEVEL(5, level_4)
LEVEL(6, level_5)

static void *work(void *unused)
{
	for (struct timespec used = { 0 }; used.tv_sec * 1000 + used.tv_nsec / 1000000 < budget_ms;) {
		for (unsigned int path = 0; path < 64; path++)
			level_6(path);
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t threads[64];
	int count = argc > 2 ? atoi(argv[2]) : 1;
	if (argc < 2 || count < 1 || count > 64)
		return 2;
	budget_ms = atol(argv[1]);
	for (int i = 1; i < count; i++)
		pthread_create(&threads[i], NULL, work, NULL);
	work(NULL);
	for (int i = 1; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
