/*
 * A program for the tests of file identity. It prints its pid and then, by its first argument:
 *   (none)             exits
 *   wait               waits to be killed
 *   spin               spins in outer() and inner()
 *   spin NEXT          spins until SIGUSR1, and then runs `NEXT spin`
 *   overwrite FROM TO  copies a file over one of the same size through a mapping, which leaves ctime alone on tmpfs
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) void inner(void)
{
	volatile int frame[4] = { 0 };
	for (int i = 0; i < 100000; i++)
		sink += (unsigned long)frame[i % 4];
}

__attribute__((noinline)) void outer(void)
{
	for (;;)
		inner();
}

static const char *next_program;

static void run_next(int number)
{
	execl(next_program, next_program, "spin", NULL);
	_exit(number);
}

static int overwrite(const char *from, const char *to)
{
	int source = open(from, O_RDONLY), target = open(to, O_RDWR);
	struct stat status;
	if (source < 0 || target < 0 || fstat(source, &status) != 0)
		return 1;
	size_t size = (size_t)status.st_size;
	char *new = mmap(NULL, size, PROT_READ, MAP_PRIVATE, source, 0);
	char *old = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, target, 0);
	if (new == MAP_FAILED || old == MAP_FAILED)
		return 1;
	/* Reading a page first maps it writable, so that the write does not fault. */
	for (size_t i = 0; i < size; i++) {
		if (old[i] != new[i])
			old[i] = new[i];
	}
	return 0;
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	if (strcmp(mode, "overwrite") == 0)
		return argc != 4 || overwrite(argv[2], argv[3]);
	next_program = argv[argc - 1];
	signal(SIGUSR1, run_next);
	int spin = strcmp(mode, "spin") == 0, wait = strcmp(mode, "wait") == 0;
	printf("%d\n", getpid());
	fflush(stdout);
	if (spin)
		outer();
	if (wait)
		pause();
	return 0;
}
