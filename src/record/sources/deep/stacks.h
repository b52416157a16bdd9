/*
 * The part of a stack that lies beyond a sample's own copy. Reading it later would prove nothing, since a program can
 * change its outer frames and come back to the same inner ones in a microsecond. So a BPF program (copy.bpf.c) copies
 * it in the very interrupt that takes the sample. program.c loads that, and stacks.c keeps the pages until their sample
 * is unwound.
 */
#pragma once

#include "model/sample.h"

struct deep_stacks;

/* NULL if this machine does not allow it. `copied_bytes` is what each sample has itself. */
struct deep_stacks *deep_stacks_create(uint32_t copied_bytes);
void deep_stacks_destroy(struct deep_stacks *deep);

/* To attach to the sampling events. */
int deep_stacks_program(const struct deep_stacks *deep);
/* The program copies the frames of the interpreters that are entered here. */
struct interpreter_slots *deep_stacks_interpreters(const struct deep_stacks *deep);
/* Whether events with the program would now lose samples of the kernel. One thread may ask, again and again. */
bool deep_stacks_would_hide_samples(struct deep_stacks *deep);

/* One sample's reads. It starts as zeros, but for the first three. Samples come in their order, on one thread. */
struct deep_reader {
	struct deep_stacks *deep;
	const struct sample_head *head;
	uint64_t stack_pointer;

	bool has_looked;
	const struct deep_copy *copy;
	size_t page_index;
	uint64_t read_end; /* of what was asked for on this stack */
	bool has_missed;
};

/* Fails unless the bytes were copied with this very sample. */
bool deep_reader_read(struct deep_reader *reader, uint64_t address, void *ret, size_t size);
/* What was copied of an interpreter's memory with this very sample, if anything. */
struct span deep_reader_pieces(struct deep_reader *reader);
/* Call it for every sample. Tells the program what the walk has shown of this stack's size. */
void deep_reader_finish(struct deep_reader *reader);
