/* Makes known numbers of page faults and of one system call. */
#include <sys/mman.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa))

static volatile long after; /* a store after each call keeps its caller's frame */

static FUNCTION void touch(size_t pages)
{
	size_t page_size = (size_t)getpagesize(), size = pages * page_size;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, size, MADV_NOHUGEPAGE);
	for (size_t i = 0; i < pages; i++) {
		((volatile char *)memory)[i * page_size] = 1;
		if (i % 50 == 0) /* so that a recorder keeps up */
			usleep(1000);
	}
}

static FUNCTION void touch_few(void)
{
	touch(1000);
	after = 1;
}

static FUNCTION void touch_many(void)
{
	touch(3000);
	after = 2;
}

static FUNCTION void ask_for_parent(void)
{
	for (int i = 0; i < 100; i++)
		after = getppid();
}

int main(void)
{
	ask_for_parent();
	touch_few();
	touch_many();
	return 0;
}
