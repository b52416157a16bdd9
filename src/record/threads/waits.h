/* A wait from its beginning to its sample, which is queued when it ends. */
#pragma once

#include "record/threads/thread.h"

static inline struct wait wait_begin(uint64_t time_ns, enum wait_state state, uint32_t cpu)
{
	return (struct wait){ .began_ns = time_ns, .booked_ns = time_ns, .cause.state = (uint8_t)state, .cpu = cpu };
}

/* Without a sample. */
void wait_drop(struct wait *wait);
/* Queues the sample of the thread's wait, as long as it has been booked. `time_ns` is the time that has been reached.
 */
void wait_end_as_booked(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
/* The same, for a wait that is known to have lasted until then. */
void wait_end(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
/* Queues what has passed of it, and lets it go on. */
void wait_split(struct thread_tracker *tracker, struct thread *thread, uint64_t time_ns);
/* Queues time that has no stack. */
void wait_add_bare(struct thread_tracker *tracker, const struct thread *thread, enum wait_state state,
		   int64_t length_ns, uint64_t time_ns);

/* Has the threads read whose waits lack a stack or a state, and takes in those that have been. */
void waits_read_stacks(struct thread_tracker *tracker, uint64_t time_ns);
