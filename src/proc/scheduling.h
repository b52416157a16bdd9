/* What /proc says about whether a thread runs, and where it has stopped. */
#pragma once

#include "proc/procfs.h"

/* The thread's own folder, also where /proc is of an outer pid namespace. Or a negative errno. */
int live_thread_open(const struct live_procfs *procfs, uint32_t pid, uint32_t tid);

/* Totals since the thread began. */
struct live_run_times {
	uint64_t running_ns;  /* of a thread that is running, up to a tick old */
	uint64_t runnable_ns; /* without the wait for a CPU that it is in */
	uint64_t runs;        /* how often it was given a CPU */
};

/* A descriptor for the next one, or -1. Neither call blocks. */
int live_run_times_open(int thread);
/* False if the thread is gone. */
bool live_run_times_read(int fd, struct live_run_times *ret);
bool live_has_run_times(void);

/* These can block. The first gives the letter that ps shows, or zero if the thread is gone. */
char live_read_state(int thread);

/* A descriptor for the next one, or -1. */
int live_place_open(int thread);
/* Whether the thread runs on that CPU, or waits for it. */
bool live_is_runnable_on(int fd, uint32_t cpu);

#define SYSTEM_CALL_ARGUMENT_COUNT 6

/* Both addresses are zero for a thread of the kernel. */
struct live_stop {
	uint64_t stack_pointer;
	uint64_t program_counter;
	bool is_in_system_call;
	uint64_t arguments[SYSTEM_CALL_ARGUMENT_COUNT];
};

/* Zero, EAGAIN if the thread is not blocked, or another errno. */
int live_read_stop(int thread, struct live_stop *ret);
