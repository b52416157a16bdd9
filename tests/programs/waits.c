/*
 * Waits in the ways that its arguments name, and then prints the wall time of each function as JSON.
 *
 *   mutex MS, pipe MS, poll MS   one long wait; another thread ends the first two
 *   fsync COUNT                  writes to a file in the current folder
 *   vfork MS                     waits uninterruptibly for a child
 *   sleeps COUNT                 two functions with frames of one size sleep in turn, one of them longer
 *   compete MS                   two threads each use that much time of one CPU
 *   rally COUNT                  two processes pass a byte to and fro on one CPU
 *   beside COUNT                 starts such a pair, and goes on
 *   input                        prints a line, and waits for one
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, noclone))
#define TIMED(call) \
	do { \
		double start = seconds(CLOCK_MONOTONIC); \
		call; \
		note(#call, seconds(CLOCK_MONOTONIC) - start); \
	} while (0)

static struct {
	const char *call;
	double seconds;
} totals[32];
static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER, contended = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t is_held;
static int ends[2];
static volatile long after; /* a store after each call keeps its caller's frame */

static double seconds(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void note(const char *call, double length)
{
	pthread_mutex_lock(&totals_lock);
	size_t i = 0;
	while (totals[i].call && strcmp(totals[i].call, call) != 0)
		i++;
	totals[i].call = call;
	totals[i].seconds += length;
	pthread_mutex_unlock(&totals_lock);
}

static void sleep_us(long us)
{
	after = nanosleep(&(struct timespec){ us / 1000000, us % 1000000 * 1000 }, NULL);
}

static void keep_to_one_cpu(int cpu)
{
	cpu_set_t one;
	CPU_ZERO(&one);
	CPU_SET((size_t)cpu, &one);
	sched_setaffinity(0, sizeof(one), &one);
}

static FUNCTION void *hold_and_write(void *ms)
{
	prctl(PR_SET_NAME, "holder");
	pthread_mutex_lock(&contended);
	pthread_barrier_wait(&is_held);
	sleep_us(*(long *)ms * 1000);
	pthread_mutex_unlock(&contended);
	after = write(ends[1], "", 1);
	return NULL;
}

static FUNCTION void wait_for_mutex(void)
{
	pthread_mutex_lock(&contended);
	after = pthread_mutex_unlock(&contended);
}

static FUNCTION void wait_for_pipe(void)
{
	after = read(ends[0], &(char){ 0 }, 1);
}

static void wait_for_thread(const char *way, long ms)
{
	pthread_t holder;
	after = pipe(ends);
	pthread_barrier_init(&is_held, NULL, 2);
	pthread_create(&holder, NULL, hold_and_write, &ms);
	pthread_barrier_wait(&is_held);
	if (strcmp(way, "mutex") == 0)
		TIMED(wait_for_mutex());
	else
		TIMED(wait_for_pipe());
	pthread_join(holder, NULL);
}

static FUNCTION void wait_in_poll(long ms)
{
	after = poll(NULL, 0, (int)ms);
}

static FUNCTION void wait_for_disk(long count)
{
	int fd = open("synced", O_WRONLY | O_CREAT, 0600);
	for (long i = 0; i < count; i++)
		after = write(fd, totals, sizeof(totals)) + fsync(fd);
	after = close(fd);
}

static int sleep_in_child(void *ms)
{
	sleep_us(*(long *)ms * 1000);
	return 0;
}

static FUNCTION void wait_for_child(long ms)
{
	static _Alignas(16) char stack[65536];
	after = waitpid(clone(sleep_in_child, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, &ms), NULL, 0);
}

static FUNCTION void sleep_briefly(void)
{
	sleep_us(50);
}

static FUNCTION void sleep_longer(void)
{
	sleep_us(300);
}

static FUNCTION void compete(long ms)
{
	for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + (double)ms / 1000; seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
		for (int i = 0; i < 20000; i++)
			after = i;
}

static void *run_competitor(void *ms)
{
	TIMED(compete(*(long *)ms));
	return NULL;
}

static FUNCTION void serve(int in, int out, long count)
{
	for (long i = 0; i < count; i++)
		after = write(out, "", 1) + read(in, &(char){ 0 }, 1);
}

static FUNCTION void return_service(int in, int out)
{
	while (read(in, &(char){ 0 }, 1) == 1)
		after = write(out, "", 1);
}

static void rally(long count)
{
	int there[2], back[2];
	after = pipe(there) + pipe(back);
	keep_to_one_cpu(sched_getcpu());
	pid_t child = fork();
	if (child == 0) {
		close(there[1]);
		return_service(there[0], back[1]);
		_exit(0);
	}
	TIMED(serve(back[0], there[1], count));
	close(there[1]);
	waitpid(child, NULL, 0);
}

static FUNCTION void wait_for_input(void)
{
	printf("%d\n", getpid());
	fflush(stdout);
	after = read(STDIN_FILENO, &(char){ 0 }, 1);
}

static void run(const char *way, long amount)
{
	pthread_t other;
	if (strcmp(way, "mutex") == 0 || strcmp(way, "pipe") == 0) {
		wait_for_thread(way, amount);
	} else if (strcmp(way, "poll") == 0) {
		TIMED(wait_in_poll(amount));
	} else if (strcmp(way, "fsync") == 0) {
		TIMED(wait_for_disk(amount));
	} else if (strcmp(way, "vfork") == 0) {
		TIMED(wait_for_child(amount));
	} else if (strcmp(way, "sleeps") == 0) {
		for (long i = 0; i < amount; i++) {
			TIMED(sleep_briefly());
			TIMED(sleep_longer());
		}
	} else if (strcmp(way, "compete") == 0) {
		keep_to_one_cpu(sched_getcpu());
		pthread_create(&other, NULL, run_competitor, &amount);
		run_competitor(&amount);
		pthread_join(other, NULL);
	} else if (strcmp(way, "rally") == 0) {
		rally(amount);
	} else if (strcmp(way, "beside") == 0 && fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		rally(amount);
		_exit(0);
	}
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "input") == 0) {
			TIMED(wait_for_input());
		} else if (i + 1 < argc) {
			run(argv[i], strtol(argv[i + 1], NULL, 10));
			i++;
		}
	}
	printf("{");
	for (size_t i = 0; totals[i].call; i++)
		printf("%s\"%.*s\": %f", i ? ", " : "", (int)strcspn(totals[i].call, "("), totals[i].call,
		       totals[i].seconds);
	printf("}\n");
	return 0;
}
