/*
 * Waits without a record of each switch. A poll reads how long each thread has run and how often, which gives its time
 * off the CPU exactly. A thread that has not run since the last poll is still in the same wait. For any other, that
 * time goes to the wait that it is in at the poll, as a CPU sample stands for its period. The records are on for a
 * moment before, so that even the shortest of those waits has a stack.
 */
#pragma once

#include "record/threads/thread.h"

/* The first half of a poll. Gives its time. The records are off afterwards, unless polling is to end. */
uint64_t polling_read(struct thread_tracker *tracker, bool stays_on);
/* The second, once the records up to that time have been taken. It also starts and ends the polling. */
void polling_apply(struct thread_tracker *tracker, bool stays_on, uint64_t time_ns);
/* Ends the thread's wait as it exits, and queues the time that no wait has been given. */
void polling_end_thread(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
void polling_flush(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
/* Enables or disables the records of switches, with their stacks and wakings. */
void polling_switch_records(struct thread_tracker *tracker, bool is_on);
