/*
 * A clock that counts one thread samples it only after a whole period, and without privileges never in the kernel. This
 * holds each thread's samples against the time that it ran, and adds the rest as one that is marked unsampled.
 */
#pragma once

#include "record/threads/thread.h"

void cpu_time_begin(struct thread_tracker *tracker, uint64_t time_ns);
/* False for a sample of the clock that is not in use. */
bool cpu_time_takes(const struct thread_tracker *tracker, enum source_role role, uint64_t time_ns);
void cpu_time_add_sample(struct thread_tracker *tracker, struct thread *thread, uint64_t period_ns);
/* The thread has stopped running, as far as anyone knows. */
void cpu_time_stop(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
/* Takes the thread's fresh reading. */
void cpu_time_correct(struct thread *thread);
void cpu_time_end_thread(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
/* Call it after each step. It settles the living threads now and then, or at once if a capture ends. */
void cpu_time_tend(struct thread_tracker *tracker, enum tracker_step kind, uint64_t time_ns);
