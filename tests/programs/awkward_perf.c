/*
 * Preloaded, it gets in the way of perf_event_open() as $AWKWARD_PERF says.
 *
 *   "stop"    the program stops itself before it first asks for the records of mappings
 *   "cycles"  a hardware event opens, except for a given CPU, as when that CPU has no counters
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	ARGUMENT_COUNT = 6
};

static long (*next_syscall)(long number, ...);
static const char *mode;

__attribute__((constructor)) static void begin(void)
{
	next_syscall = dlsym(RTLD_NEXT, "syscall");
	mode = getenv("AWKWARD_PERF");
}

static long open_event(struct perf_event_attr attr, long pid, int cpu, long group, long flags)
{
	static bool has_stopped;
	if (strcmp(mode, "stop") == 0 && attr.mmap2 && !has_stopped) {
		has_stopped = true;
		raise(SIGSTOP);
	}
	if (strcmp(mode, "cycles") == 0 && attr.type == PERF_TYPE_HARDWARE) {
		if (cpu >= 0) {
			errno = ENOENT;
			return -1;
		}
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_CPU_CLOCK;
	}
	return next_syscall(SYS_perf_event_open, &attr, pid, cpu, group, flags);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
long syscall(long number, ...)
{
	long given[ARGUMENT_COUNT];
	va_list args;
	va_start(args, number);
	for (int i = 0; i < ARGUMENT_COUNT; i++)
		given[i] = va_arg(args, long);
	va_end(args);
	if (number == SYS_perf_event_open)
		return open_event(*(struct perf_event_attr *)given[0], given[1], (int)given[2], given[3], given[4]);
	return next_syscall(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
