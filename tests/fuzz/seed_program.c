/* A little of everything that debug information and unwind tables describe, in a file small enough to fuzz. */
extern int outside(int value);

static inline __attribute__((always_inline)) int leaf(volatile int *value)
{
	return *value * 3 + outside(*value);
}

static inline __attribute__((always_inline)) int middle(volatile int *value)
{
	return *value > 9 ? leaf(value) : leaf(value + 1) + 1;
}

__attribute__((noinline)) static int aligned_frame(int count)
{
	_Alignas(64) volatile int values[16] = { count };
	volatile char *scratch = __builtin_alloca(count);
	return middle(values) + scratch[0];
}

int entry(int count) __asm__("_ZN4seed5entryEi");

int entry(int count)
{
	int total = 0;
	for (volatile int i = 0; i < count; i++)
		total += __builtin_expect(i == 77, 0) ? aligned_frame(i) : middle(&i);
	return total;
}
