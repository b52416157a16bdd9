/* Global and local variables of several types. */
struct pair {
	long first;
	char second[3];
};

typedef const volatile short cell;

int table[4][5];
static struct pair counter;

__attribute__((noinline)) static void use(const volatile void *pointer)
{
	__asm__ volatile("" : : "r"(pointer) : "memory");
}

__attribute__((noinline)) int fill(int count, const char *text)
{
	struct pair scratch[2] = { { count } };
	cell mark = 1;
	for (int i = 0; i < count; i++) {
		if (text[i])
			use(scratch);
		else
			use(&mark);
	}
	return table[1][count];
}

int main(int argc, char **argv)
{
	use(&counter);
	return fill(argc, argv[0]);
}
