/*
 * deep_stacks PLACE LEVELS MILLISECONDS [PROGRAM]: works below frames of about 1 KB, on the kind of stack that PLACE
 * names. Two recursions take turns thousands of times a second. They differ only in their outermost quarter and their
 * leaves, so a stack that is put together from two moments shows.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa, optimize("no-optimize-sibling-calls"))) static
#define OWN_STACK_SIZE (2 << 20)
#define RECURSION(name, then) \
	FUNCTION void name(int left) \
	{ \
		volatile char local[1000]; \
		local[0] = (char)left; \
		if (local[0], left > 1) \
			name(left - 1); \
		else \
			then; \
	}

static int levels;
static double seconds;
static void (*leaf)(void);
static void *stale;

static double now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

FUNCTION void first_leaf(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

FUNCTION void second_leaf(void)
{
	for (volatile int i = 0; i < 100000; i++)
		;
}

/* Prints the percentage of its time that interrupts take. A longer pause is another thread's turn. */
FUNCTION void measuring_leaf(void)
{
	double running = 0, interrupted = 0;
	for (double last = now(CLOCK_MONOTONIC); running < seconds;) {
		double pause = now(CLOCK_MONOTONIC) - last;
		last += pause;
		running += pause < 1e-6 ? pause : 0;
		interrupted += pause >= 1e-6 && pause < 3e-4 ? pause : 0;
	}
	printf("%f\n", 100 * interrupted / running);
}

RECURSION(inner, leaf())
RECURSION(first, inner(levels - levels / 4))
RECURSION(second, inner(levels - levels / 4))

FUNCTION void take_turns(void)
{
	while (now(CLOCK_PROCESS_CPUTIME_ID) < seconds) {
		leaf = first_leaf;
		first(levels / 4);
		leaf = second_leaf;
		second(levels / 4);
	}
}

FUNCTION void *in_thread(void *unused)
{
	take_turns();
	return unused;
}

FUNCTION void in_handler(int number)
{
	(void)number;
	take_turns();
}

FUNCTION void note_return(void)
{
	stale = __builtin_return_address(0);
}

FUNCTION void finished(void)
{
	note_return();
}

#ifdef __x86_64__
/* Its frame pointer leads to a record with that word in it. */
__attribute__((optimize("omit-frame-pointer"))) FUNCTION void misleading(void *word)
{
	void *record[2] = { NULL, word };
	register void **pointer __asm__("rbp") = record;
	for (int i = 0; i < 1000000; i++)
		__asm__ volatile("" : "+r"(pointer) : : "memory");
}
#else
#define misleading(word)
#endif

FUNCTION void stay_in_kernel(void)
{
	static char buffer[8 << 20];
	for (int fd = open("/dev/zero", O_RDONLY); now(CLOCK_PROCESS_CPUTIME_ID) < seconds;)
		if (read(fd, buffer, sizeof(buffer)) < 0)
			exit(1);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;
	const char *place = argv[1];
	levels = atoi(argv[2]);
	seconds = atof(argv[3]) / 1000;
	pthread_t thread;
	if (strcmp(place, "main") == 0) {
		take_turns();
	} else if (strcmp(place, "thread") == 0) {
		pthread_create(&thread, NULL, in_thread, NULL);
		pthread_join(thread, NULL);
	} else if (strcmp(place, "handler") == 0) {
		signal(SIGUSR1, in_handler);
		raise(SIGUSR1);
#ifdef __GLIBC__
	} else if (strcmp(place, "coroutine") == 0) {
		static ucontext_t back, coroutine;
		getcontext(&coroutine);
		coroutine.uc_stack = (stack_t){ .ss_sp = malloc(OWN_STACK_SIZE), .ss_size = OWN_STACK_SIZE };
		coroutine.uc_link = &back;
		makecontext(&coroutine, take_turns, 0);
		swapcontext(&back, &coroutine);
#endif
	} else if (strcmp(place, "measure") == 0) {
		leaf = measuring_leaf;
		first(levels / 4);
	} else if (strcmp(place, "misleading") == 0) {
		for (finished(); now(CLOCK_PROCESS_CPUTIME_ID) < seconds;) {
			misleading(stale);
			misleading((void *)0x5ec2e75ec2e7);
		}
	} else if (strcmp(place, "kernel") == 0) {
		stay_in_kernel();
	} else {
		execl(argv[4], argv[4], "kernel", argv[2], argv[3], NULL);
		return 1;
	}
	return 0;
}
