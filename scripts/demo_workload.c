/* What scripts/demo profiles: it counts distinct Collatz path lengths, with work that the compiler inlines. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	NUMBERS = 3000000
};

static inline uint64_t collatz_step(uint64_t n)
{
	return n % 2 ? 3 * n + 1 : n / 2;
}

static inline uint32_t path_length(uint64_t n)
{
	uint32_t steps = 0;
	for (; n != 1; steps++)
		n = collatz_step(n);
	return steps;
}

static __attribute__((noinline)) void measure_paths(uint32_t *lengths, size_t count)
{
	for (size_t i = 0; i < count; i++)
		lengths[i] = path_length(i + 1);
}

static int compare_lengths(const void *left, const void *right)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	return (a > b) - (a < b);
}

static __attribute__((noinline)) size_t count_distinct(uint32_t *lengths, size_t count)
{
	qsort(lengths, count, sizeof(*lengths), compare_lengths);
	size_t distinct = 1;
	for (size_t i = 1; i < count; i++)
		distinct += lengths[i] != lengths[i - 1];
	return distinct;
}

/* For a machine without perf events: prints addresses inside a function, and stays alive to be snapshotted. */
static void print_addresses_and_wait(void)
{
	enum {
		SHOWN = 4,
		STRIDE = 20
	};
	for (size_t i = 0; i < SHOWN; i++)
		printf("%#zx\n", (size_t)measure_paths + i * STRIDE);
	fclose(stdout);
	pause();
}

int main(int argc, char **argv)
{
	if (argc > 1 && strcmp(argv[1], "wait") == 0)
		print_addresses_and_wait();
	uint32_t *lengths = calloc(NUMBERS, sizeof(*lengths));
	if (!lengths)
		return 1;
	measure_paths(lengths, NUMBERS);
	printf("%zu distinct path lengths below %d\n", count_distinct(lengths, NUMBERS), NUMBERS);
	free(lengths);
	return 0;
}
