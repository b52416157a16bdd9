/* A perf sample as the model's: its call chain without the context markers, and with a kind for each frame. */
#pragma once

#include "perf/record.h"

/* Enough for a record's own call chain and a deferred one. */
#define PERF_STACK_DEPTH_LIMIT (2 * (PERF_RECORD_SIZE_LIMIT / sizeof(uint64_t) + 1))
#define PERF_REGISTER_LIMIT 64

/* Large: allocate one, and use it for sample after sample. It needs no initializing. */
struct perf_stack {
	struct sample sample; /* its `type` is zero; it points into this struct and into the record */
	/* The user frames follow in the PERF_TYPE_CALLCHAIN_DEFERRED record with this cookie. Zero if they do not. */
	uint64_t deferred_cookie;

	struct user_state user;
	uint64_t registers[PERF_REGISTER_LIMIT];
	struct frame frames[PERF_STACK_DEPTH_LIMIT];
};

/* A sample without a call chain gets its one address, as does one whose user frames are all still to be unwound. */
void perf_stack_fill(struct perf_stack *stack, const struct perf_layout *layout, const struct perf_record *record);
/* Appends the user frames of a deferred record. */
void perf_stack_add_deferred(struct perf_stack *stack, const struct perf_layout *layout, struct span call_chain);
