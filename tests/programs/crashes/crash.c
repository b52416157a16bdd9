/* usage: crash HOW THREADS [GIGABYTES]. Starts threads that wait, and then dies in the chosen way. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static int *volatile nowhere = (int *)0x10;
static void (*volatile no_function)(void);
static volatile int sink;
static volatile pid_t waiter;

#ifdef REBUILT
NOINLINE void added_in_the_rebuild(void)
{
	for (int i = 0; i < 100; i++)
		printf("%d %d\n", i, sink);
}
#endif

static inline __attribute__((always_inline)) void store_inlined(void)
{
	*nowhere = 1;
}

NOINLINE static void descend(long depth)
{
	if (depth) {
		descend(depth - 1);
	} else {
		waiter = (pid_t)syscall(SYS_gettid);
		pause();
	}
	sink++;
}

static void *wait_in_thread(void *depth)
{
	descend((long)depth);
	return (void *)(long)sink;
}

static int is_asleep(pid_t tid)
{
	char text[256];
	snprintf(text, sizeof(text), "/proc/self/task/%d/stat", tid);
	FILE *file = fopen(text, "r");
	int asleep = file && fgets(text, sizeof(text), file) && strstr(text, ") S ");
	if (file)
		fclose(file);
	return asleep;
}

static void start_threads(long count)
{
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 64 << 10);
	for (long i = 0; i < count; i++) {
		pthread_t thread;
		waiter = 0;
		pthread_create(&thread, &attributes, wait_in_thread, (void *)(i % 3));
		while (!waiter || !is_asleep(waiter))
			usleep(100);
	}
}

NOINLINE static int overflow(int depth)
{
	volatile char room[4096];
	room[0] = (char)depth;
	return depth < 0 ? 0 : overflow(depth + 1) + room[0];
}

static void on_signal(int signal)
{
	sink = signal;
	abort();
}

static void handle_on_another_stack(void)
{
	sigaltstack(&(stack_t){ .ss_sp = malloc(1 << 16), .ss_size = 1 << 16 }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, NULL);
}

NOINLINE static void die(const char *how)
{
	if (strstr(how, "handled"))
		handle_on_another_stack();
	if (strstr(how, "store"))
		store_inlined();
	if (strstr(how, "call"))
		no_function();
	if (strstr(how, "overflow"))
		sink = overflow(0);
	if (strstr(how, "vdso"))
		clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)nowhere);
	if (strstr(how, "wait"))
		sink = (int)write(1, "ready\n", 6) + pause();
	if (strstr(how, "abort"))
		abort();
	sink++;
}

static void *die_in_thread(void *how)
{
	while (!is_asleep(getpid()))
		usleep(100);
	die(how);
	return (void *)(long)sink;
}

int main(int argc, char **argv)
{
	if (argc > 3)
		*(char *)mmap(NULL, (size_t)atol(argv[3]) << 30, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) = 1;
	start_threads(atol(argv[2]));
	if (strstr(argv[1], "thread")) {
		pthread_t thread;
		pthread_create(&thread, NULL, die_in_thread, argv[1]);
		pthread_join(thread, NULL);
	}
	die(argv[1]);
	return sink;
}
