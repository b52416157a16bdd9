/*
 * Hands samples to a sink on a thread of its own, so that reading and unwinding go on while it counts them, or waits
 * for the kernel's symbols. A short recording starts no thread.
 */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "model/sample.h"

enum {
	RELAY_PARCELS = 32
};

struct parcel {
	ARRAY(struct sample) samples;
	ARRAY(struct frame) frames;
	struct arena texts;
	size_t text_size;
};

/* It starts as zeros, but for the first two. */
struct sample_relay {
	struct sample_sink *next;
	bool is_direct; /* the caller's thread does it all */

	bool has_thread;
	pthread_t thread;
	struct parcel parcels[RELAY_PARCELS]; /* a ring */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t changed;
	size_t sent;
	size_t delivered;
	bool is_closed;
	struct symv_error *failure;
};

/* Passes the sample on, now or later, in its order. It has no `user` state. */
must_check struct symv_error *sample_relay_accept(struct sample_relay *relay, const struct sample *sample);
/* Passes on every sample that is held. */
must_check struct symv_error *sample_relay_finish(struct sample_relay *relay);
void sample_relay_release(struct sample_relay *relay);
