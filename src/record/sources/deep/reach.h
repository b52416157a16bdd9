/*
 * How far up the stack a recording copies. Where it may load a BPF program, that copies all of it (stacks.h). Otherwise
 * the samples' own copies grow once a stack has not fitted, and shrink for good if the recorder cannot keep up.
 */
#pragma once

#include "perf/ring_set.h"
#include "record/sources/sample_queue.h"

/* All zeros leaves the copies as they were asked for. */
struct stack_reach {
	bool is_open;
	struct deep_stacks *deep;   /* NULL if this machine does not allow it */
	bool has_program_in_kernel; /* a sample has come that way since the last adjustment */
	bool has_grown;
	_Atomic bool lacked_bytes;
	_Atomic bool is_overloaded;
};

/* `frequency` is that of all events together, or zero if it has no bound. */
void stack_reach_begin(struct stack_reach *reach, uint32_t copied_bytes, uint32_t frequency);
void stack_reach_release(struct stack_reach *reach);
/* Before the sources are opened. */
void stack_reach_plan(const struct stack_reach *reach, struct ring_source *sources, size_t count);

/* On the thread that drains the rings. */
void stack_reach_take_sample(struct stack_reach *reach, const struct ring_source *source, struct queued_sample *queued);
void stack_reach_note_loss(struct stack_reach *reach);
void stack_reach_adjust(struct stack_reach *reach, struct ring_set *set);

/* On any thread. */
void stack_reach_note_end(struct stack_reach *reach, enum truncation why);
