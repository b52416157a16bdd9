/*
 * The first kernel frame of a profile waits for the kernel's symbols, and a running kernel takes as long to list them
 * as tens of thousands of stacks take to unwind. This loads them on another thread, and holds samples back until
 * they are there, so that the unwinding goes on.
 */
#pragma once

#include <stdatomic.h>

#include "resolve/capture.h"

/* It starts as zeros, but for `capture` and `next`. */
struct kernel_preload {
	const struct symv_capture *capture;
	struct sample_sink *next;

	enum {
		PRELOAD_NOT_BEGUN,
		PRELOAD_RUNNING,
		PRELOAD_OVER
	} phase;
	pthread_t thread;
	struct symv_location location;
	atomic_bool is_loaded;
	struct symv_error *failure;

	ARRAY(struct sample) held;
	struct arena copies;
	size_t held_bytes;
};

void kernel_preload_release(struct kernel_preload *self);
/* Passes the sample on, now or later, in its order. It has no `user` state. */
must_check struct symv_error *kernel_preload_accept(struct kernel_preload *self, const struct sample *sample);
/* Passes on every sample that is held. */
must_check struct symv_error *kernel_preload_finish(struct kernel_preload *self);
