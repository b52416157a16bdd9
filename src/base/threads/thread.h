/*
 * What the recorder's threads have in common.
 *
 * parallel.h is for work that only computes, and pool.h for jobs that can block.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* The thread takes no signals, and is named for profiles. */
must_check struct symv_error *thread_start(const char *name, void *(*run)(void *), void *context, pthread_t *ret);
/*
 * Lets the calling thread run ahead of the workload, where that is allowed. A process can be gone a millisecond after
 * it maps a file, and an ordinary thread on a busy machine waits longer than that for its turn.
 */
void thread_hurry(void);

/* Waits for the condition until a time on CLOCK_MONOTONIC. */
void thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t time_ns);

/* A descriptor that polls as readable from bell_ring() until bell_silence(). */
must_check struct symv_error *bell_create(int *ret);
void bell_ring(int bell);
void bell_silence(int bell);

/* The first error that any of several threads met. All zeros is none. */
struct first_error {
	_Atomic(struct symv_error *) error;
	_Atomic bool failed;
};

/* Takes the error, which may be NULL. */
void first_error_keep(struct first_error *first, struct symv_error *err);
/* Gives it away once. `failed` stays set. */
must_check struct symv_error *first_error_take(struct first_error *first);
