/*
 * Finds a frame's caller in x86-64 code that has no table, such as a JIT's, from its instructions. follow.c runs
 * through them to the function's return, and inference.c remembers what it found. frame_size.c measures a frame.
 */
#pragma once

#include "stack/unwind.h"

enum inferred_kind {
	INFERRED_NOTHING,
	INFERRED_FRAME_RECORD, /* the frame pointer is this frame's own */
	INFERRED_ON_STACK,     /* the return address is at a known distance from the stack pointer */
	INFERRED_TAIL_JUMP,    /* the same, unless the word there is no address of code */
	INFERRED_FRAME_SIZE,   /* the frame pointer is its own if the return address would then be at that distance */
	INFERRED_IN_MOTION,    /* the code is moving its return address, so the frame pointer may be a caller's */
	INFERRED_SIGNAL_RETURN,
	INFERRED_COROUTINE_END, /* what a coroutine's first function returns to */
};

enum {
	FRAME_POINTER_UNCHANGED = -1,
	FRAME_POINTER_LOST = -2,
};

struct inferred {
	uint8_t kind;      /* enum inferred_kind */
	bool is_realigned; /* the return address is a copy, and the caller's stack pointer lies further up */
	/* The slots are distances from the stack pointer. */
	uint16_t popped_arguments;
	int32_t return_slot;
	int32_t frame_pointer_slot; /* or one of the two above */
};

struct inference_slot {
	uint64_t owner;
	uint64_t key;
	uint64_t checked_ns;
	uint64_t code_hash;
	struct inferred inferred;
};

/* All zeros is an empty cache. */
struct inference_cache {
	struct inference_slot slots[1 << 14];
};

struct inferred infer_frame(struct inference_cache *cache, struct process_view *view, uint64_t address, bool is_return);

/*
 * For a function that has a table, and keeps a frame pointer whose value is unknown, as that of a blocked thread is:
 * how far above the stack pointer it points. False if the frame's size can vary, as with alloca().
 */
bool infer_frame_size(struct process_view *view, uint64_t address, bool is_return, uint64_t *ret);

/* Without the cache. It finds nothing where the decoder, Zydis, is not installed. */
struct inferred follow_instructions(struct process_view *view, uint64_t address, bool is_return);
