/*
 * Spends its time at the end of known call chains, in the places where unwinding is hard.
 * Usage: call_chains PLUGIN MILLISECONDS, or call_chains --recurse DEPTH MILLISECONDS. The time is for each phase.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
/* After a call, this keeps it from becoming a jump, which would rightly leave no frame. */
#define STAY() __asm__ volatile("" ::: "memory")

static long phase_ns;
static volatile long sink;
static volatile sig_atomic_t handled;

static inline __attribute__((always_inline)) long cpu_time(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

#define FOR_A_PHASE for (long end = cpu_time() + phase_ns; cpu_time() < end;)

NOINLINE void burn(void)
{
	for (int i = 0; i < 50000; i++)
		sink += i;
}

NOINLINE int compare(const void *a, const void *b)
{
	for (int i = 0; i < 8; i++)
		sink += i;
	return *(const int *)a - *(const int *)b;
}

NOINLINE void sort_phase(void)
{
	static int numbers[2000];
	FOR_A_PHASE
	{
		for (int i = 0; i < 2000; i++)
			numbers[i] = i * 7919 % 2003;
		qsort(numbers, 2000, sizeof(int), compare);
	}
}

NOINLINE void malloc_phase(void)
{
	static void *volatile blocks[512];
	FOR_A_PHASE
	{
		for (size_t i = 0; i < 8192; i++) {
			free(blocks[i * 37 % 512]);
			blocks[i * 37 % 512] = malloc(16 + i * 131 % 3000);
		}
	}
}

NOINLINE void handler(int number)
{
	(void)number;
	FOR_A_PHASE
	burn();
	handled = 1;
}

NOINLINE void await_signal(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 2000 }, NULL);
	while (!handled)
		sink++;
}

NOINLINE void signal_phase(void)
{
	signal(SIGALRM, handler);
	await_signal();
	STAY();
}

NOINLINE void clock_phase(void)
{
	struct timespec now;
	FOR_A_PHASE
	{
		for (int i = 0; i < 2000; i++)
			clock_gettime(CLOCK_MONOTONIC, &now);
	}
}

NOINLINE void *thread_main(void *unused)
{
	FOR_A_PHASE
	burn();
	return unused;
}

NOINLINE void thread_phase(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, thread_main, NULL) || pthread_join(thread, NULL))
		exit(1);
}

NOINLINE void plugin_phase(const char *path)
{
	void *plugin = dlopen(path, RTLD_LAZY);
	void (*plugin_entry)(void) = plugin ? (void (*)(void))dlsym(plugin, "plugin_entry") : NULL;
	if (!plugin_entry)
		exit(1);
	FOR_A_PHASE
	plugin_entry();
}

NOINLINE void recurse(int depth)
{
	volatile char padding[200];
	padding[depth % 200] = 0;
	if (depth > 1)
		recurse(depth - 1);
	else
		FOR_A_PHASE
	burn();
	sink += padding[depth % 200];
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	phase_ns = atol(argv[argc - 1]) * 1000000;
	if (strcmp(argv[1], "--recurse") == 0) {
		recurse(atoi(argv[2]));
		return 0;
	}
	sort_phase();
	malloc_phase();
	signal_phase();
	clock_phase();
	thread_phase();
	plugin_phase(argv[1]);
	return 0;
}
