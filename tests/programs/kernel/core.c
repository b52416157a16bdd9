/* A small stand-in for a vmlinux. The tests find lines by the words in the comments. */
#define NOINLINE __attribute__((noipa))
#ifndef RELEASE
#define RELEASE "0.0"
#endif
#ifndef BUILD
#define BUILD "Debian 6.1.1-1"
#endif

volatile int queue_length;
const char linux_banner[] = "Linux version " RELEASE " (builder@host) (gcc) #1 SMP " BUILD "\n";

NOINLINE void queue_wake(void)
{
	queue_length = 0;
}

static inline __attribute__((always_inline)) void queue_grow(void)
{
	queue_wake();      /* inlined-call */
	queue_length += 3; /* after-call */
}

NOINLINE void queue_push_info(void)
{
	queue_length = 7;
}

NOINLINE void queue_push(void)
{
	queue_grow(); /* outer-call */
#ifdef OTHER_BUILD
	for (int i = 0; i < 99; i++)
		queue_length *= queue_length + i;
#endif
}

NOINLINE void start_kernel(void)
{
	queue_push();
	queue_length = 1;
}
