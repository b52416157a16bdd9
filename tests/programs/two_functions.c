/* Prints the addresses of two functions, and waits for its input to end. */
#include <stdio.h>

__attribute__((noinline)) static int first(int value)
{
	return value * 3;
}

__attribute__((noinline)) static int second(int value)
{
	return value + 7;
}

int main(int argc, char **argv)
{
	(void)argv;
	printf("%p %p\n", (void *)first, (void *)second);
	fflush(stdout);
	return getchar() == EOF ? 0 : first(argc) + second(argc);
}
