/* The tracker's state, and its table of threads. */
#pragma once

#include "proc/scheduling.h"
#include "record/threads/blocked_stack.h"
#include "record/threads/pace.h"
#include "record/threads/tracker.h"

/* All zeros is none. */
struct wait {
	uint64_t began_ns;  /* its sample's time, at which its stack stood */
	uint64_t booked_ns; /* up to when it is in `length_ns` */
	int64_t length_ns;
	uint64_t runs; /* the thread's count during it; zero if switch records tell when it ends */
	uint64_t woken_ns;
	struct sample_wait cause;
	uint32_t cpu;
	bool is_presumed; /* nothing has shown yet that the thread is not running */
	struct queued_sample *stack;
	struct stack_reading *reading; /* that is under way */
	uint64_t next_reading_ns;
};

struct reading_of_times {
	struct live_run_times times;
	uint64_t time_ns; /* zero if there is none */
};

struct thread {
	uint32_t pid;
	uint32_t tid;
	uint32_t kernel_tid; /* zero unless it was learned */
	size_t index;        /* in the table */
	int times_fd;
	uint64_t seen_ns;
	uint64_t running_since_ns; /* zero unless it is known to run */

	/* CPU time since it was first watched. */
	uint64_t used_ns;
	uint64_t used_until_ns; /* when /proc last gave it */
	uint64_t covered_ns;    /* by samples, of either kind */
	int64_t earlier_ns;     /* what /proc counts from before that */
	bool knows_earlier;
	bool is_new;             /* it began during the recording */
	bool may_have_used_more; /* since its switches were not followed */

	struct wait wait;

	/* For polling. */
	struct reading_of_times last;
	struct reading_of_times fresh;
	bool was_glimpsed;   /* it switched during this poll */
	struct wait glimpse; /* the wait that it was in afterwards */
	/* Time that it did not run, and that has yet to be given to a wait. */
	int64_t blocked_ns;
	int64_t runnable_ns;
	uint64_t runnable_since_ns;
};

struct cpu_account {
	uint64_t period_ns;    /* zero if CPU time is not counted */
	uint64_t total_ns;     /* sampled, shown as unsampled, or too little to show */
	uint64_t excess_ns;    /* what samples gave to threads beyond their time, and so took from others */
	uint64_t allowance_ns; /* how much may still be too little to show */
	uint64_t before_exec_ns;
	uint64_t settled_ns;

	/* For the quick clock. */
	uint64_t quick_from_ns;
	uint64_t quick_until_ns;
	bool must_repeat_switch;
	uint64_t judged_ns;
	uint64_t recent_ns;
	uint64_t recent_brief_ns; /* of that, in threads that lived for about a period or less */
};

#define WAKER_SLOTS 64

struct thread_tracker {
	struct tracker_options options;
	ARRAY(struct thread *) threads;
	struct map thread_of_tid;
	struct map tid_of_kernel_tid; /* only if the two differ */
	bool has_kernel_tids;
	bool has_run_times;
	uint32_t own_pid;
	size_t open_fds;

	/* Switch records count from the first time to the second. */
	uint64_t trusted_from_ns;
	uint64_t trusted_until_ns;
	bool is_polling;
	bool is_in_poll; /* this step reads every thread's times */
	bool must_list;  /* threads may have been missed */
	bool must_repeat_switch;
	bool follows_wakings;
	uint64_t wakings_from_ns; /* since when they have been followed without a break */
	uint64_t poll_cost_ns;
	struct pace pace;
	struct cpu_account cpu;

	struct stack_reader *stack_reader; /* NULL without waits */
	bool lacks_stacks;                 /* some wait is still to be read */
	uint64_t read_stacks_ns;
	struct waker_name {
		uint32_t tid;
		uint64_t time_ns;
		char comm[PERF_COMM_SIZE];
	} waker_names[WAKER_SLOTS];
};

/* NULL if there is none. */
struct thread *thread_find(const struct thread_tracker *tracker, uint32_t tid);
/* NULL for a task that is not recorded, and without memory. */
struct thread *thread_add(struct thread_tracker *tracker, uint32_t pid, uint32_t tid, uint64_t time_ns);
/* Drops its waits. The last thread takes its place, so go through the table backwards. */
void thread_remove(struct thread_tracker *tracker, struct thread *thread);
/* Fills `fresh`. False if it cannot be read, as when it is gone. */
bool thread_read_times(struct thread_tracker *tracker, struct thread *thread);
/* Adds those of the target that the table lacks. */
must_check struct symv_error *threads_list(struct thread_tracker *tracker, uint64_t time_ns);
/* Nothing reports that a process leaves a cgroup, and its last wait would seem to go on for ever. */
void threads_remove_outsiders(struct thread_tracker *tracker);
