/* Waits for its input in a frame of fixed size, or in one that has grown over the records of earlier calls. */
#include <alloca.h>
#include <string.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) static void decoy(int depth)
{
	if (depth)
		decoy(depth - 1);
	sink++;
}

__attribute__((noipa)) static void many_arguments(long a, long b, long c, long d, long e, long f, long g, long h)
{
	char byte;
	sink = read(STDIN_FILENO, &byte, 1) + a + b + c + d + e + f + g + h;
}

__attribute__((noipa)) static void fixed(void)
{
	many_arguments(1, 2, 3, 4, 5, 6, 7, 8);
	sink++;
}

__attribute__((noipa)) static void growing(size_t size)
{
	sink = read(STDIN_FILENO, alloca(size), 1);
	sink++;
}

int main(int argc, char **argv)
{
	sink = write(STDOUT_FILENO, "\n", 1);
	decoy(100);
	if (argc > 1 && strcmp(argv[1], "fixed") == 0)
		fixed();
	else
		growing(200 * (size_t)argc);
	return 0;
}
