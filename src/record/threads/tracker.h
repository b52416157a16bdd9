/*
 * Where each recorded thread's time goes: the CPU time that no sample covers (cpu_time.c), and its waits (waits.c).
 *
 * Usually the kernel's records of context switches give both exactly. Where threads switch so often that the records
 * would slow them (pace.c), they are turned off, and the threads' totals are polled from /proc (polling.c). A stack
 * that no record has is read from the blocked thread (blocked_stack.c, kernel_stack.c). thread.h holds what all share.
 */
#pragma once

#include "record/interpreters/registry.h"
#include "record/sources/plan.h"
#include "record/sources/sample_queue.h"

/* All of these outlive the tracker. */
struct tracker_options {
	const struct record_target *target;
	const struct live_procfs *procfs;
	const struct sample_plan *plan;
	struct ring_set *set; /* it is enabled */
	struct sample_queue *queue;
	struct interpreter_registry *interpreters;
};

/* It belongs to the thread that drains the rings. */
struct thread_tracker;

must_check struct symv_error *thread_tracker_create(const struct tracker_options *options, struct thread_tracker **ret);
/* False if a thread of it hangs, and may yet use what the options point to. */
bool thread_tracker_destroy(struct thread_tracker *tracker);
/* Whether a blocked thread could not be read for lack of privileges. Any thread may ask. */
bool thread_tracker_was_refused_stacks(const struct thread_tracker *tracker);

enum tracker_step {
	TRACKER_STEP,
	TRACKER_SPLIT, /* also ends the waits that go on, and begins them anew */
	TRACKER_FINISH,
};

/* How soon it wants the next step. */
int thread_tracker_patience_ms(const struct thread_tracker *tracker);
/* Gives the step's time. Between the two, pass it the records in their order: with waits, all up to that time. */
uint64_t thread_tracker_begin_step(struct thread_tracker *tracker, enum tracker_step kind);
void thread_tracker_end_step(struct thread_tracker *tracker, enum tracker_step kind, uint64_t until_ns);

/* False if the sample is not to be kept. */
bool thread_tracker_count_sample(struct thread_tracker *tracker, const struct source_use *use,
				 const struct sample_head *head);
/* A sample of SOURCE_WAIT_STACKS. */
void thread_tracker_take_stack(struct thread_tracker *tracker, const struct queued_sample *queued, struct span raw);
/* A record of the rings that are apart. */
void thread_tracker_take_record(struct thread_tracker *tracker, const struct perf_record *record);
/* Some of those were lost from that time on. Gives the time from which it trusts them again. */
uint64_t thread_tracker_lose(struct thread_tracker *tracker, uint64_t from_ns);

/* After the last step: adds what no thread was seen to use of the command's CPU time, which may be zero if unknown. */
void thread_tracker_add_remainder(struct thread_tracker *tracker, uint64_t command_cpu_ns, uint64_t time_ns);
