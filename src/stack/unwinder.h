/* The two ways to complete a stack, and what they share. */
#pragma once

#include "stack/inference/inference.h"
#include "stack/interpreter.h"
#include "stack/rule_cache.h"

struct unwinder {
	const struct machine *machine; /* the recording's; NULL if it is unknown */
	struct rule_cache rules;
	struct inference_cache inferences;
	struct frame frames[UNWIND_DEPTH_LIMIT];
	uint64_t stack_pointers[UNWIND_DEPTH_LIMIT]; /* where each of those frames begins, after a walk */

	struct source_functions functions;
	struct interpreted_stack interpreted;
	const struct interleaving *interleaving;
	uint32_t last_holder;
	struct frame mixed_frames[SAMPLE_DEPTH_LIMIT];
};

/* Unwinds the user frames from the sample's `user` state. */
void unwinder_walk(struct unwinder *unwinder, struct process_view *view, struct sample *sample);

/*
 * For a sample whose user frames the kernel found by frame pointers: marks it if they are known to pass through code
 * without frame pointers, or not to reach the thread's first function. It drops what is known to be no frame at all.
 */
void unwinder_check_chain(struct unwinder *unwinder, struct process_view *view, struct sample *sample);

/* After a walk: adds the thread's interpreted frames, or a marker where they are unknown. */
void unwinder_interleave(struct unwinder *unwinder, const struct interpreted_thread *thread, struct sample *sample);
