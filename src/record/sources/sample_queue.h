/* Samples between the thread that drains the rings and the one that unwinds. Its memory is bounded, and reused. */
#pragma once

#include <pthread.h>

#include "perf/record.h"

struct queued_sample {
	struct sample sample;
	uint64_t due_ns; /* its place in the queue: its time, but for a wait its end */
	uint64_t cgroup_id;
	struct span kernel_stack_text;   /* of a blocked thread, from /proc, in place of its kernel frames */
	char waker_comm[PERF_COMM_SIZE]; /* empty if the timeline knows it, or nobody does */
	bool lost_its_stack;             /* the queue had no room for the bytes */
	struct deep_stacks *deep;        /* has the rest of its stack; NULL if nothing has */
	struct holder *holder;           /* may have its interpreted frames; NULL if nothing was held for it */
	struct span pieces;              /* those frames, if they were copied before it was queued */
	struct stack_reach *reach;       /* is told how its stack ended; may be NULL */
};

/* With all that it points to, in one block for free(). NULL without memory. */
struct queued_sample *queued_sample_copy(const struct queued_sample *queued);

struct chunk_list {
	struct sample_chunk *first;
	struct sample_chunk *last;
};

/* All zeros is an empty queue. */
struct sample_queue {
	struct chunk_list filling; /* the producer's */
	struct chunk_list reading; /* the consumer's */
	size_t read_offset;
	uint64_t collected_ns;
	_Atomic size_t chunks_in_use;
	_Atomic uint64_t dropped;

	pthread_mutex_t lock; /* guards the rest */
	struct chunk_list published;
	struct chunk_list spare;
	size_t spare_count;
	uint64_t published_ns;
};

void sample_queue_release(struct sample_queue *queue);

/* When the queue is nearly full, keeps the sample without its stack bytes. False if it drops it. */
bool sample_queue_push(struct sample_queue *queue, const struct queued_sample *queued);
/* Says that all up to that time have been pushed. */
void sample_queue_publish(struct sample_queue *queue, uint64_t time_ns);

/* Takes in what was published, once all that it took before is read. Gives the time that it has all samples up to. */
uint64_t sample_queue_collect(struct sample_queue *queue);
const struct queued_sample *sample_queue_peek(struct sample_queue *queue);
void sample_queue_pop(struct sample_queue *queue);
