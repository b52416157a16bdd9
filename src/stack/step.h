/* One step of a walk: from a frame's registers to its caller's. */
#pragma once

#include "stack/inference/inference.h"
#include "stack/memory.h"
#include "stack/rule.h"

struct walk {
	const struct machine *machine;
	struct process_view *view;
	struct stack_memory stack;
	struct registers registers;
	bool is_return;      /* the program counter is a return address, rather than where the code was stopped */
	bool knows_all_code; /* so an address without a mapping is a fault, and no gap in a recording */
	uint64_t floor;      /* the stack pointer, or the least that it can be when it is not known */
	/* After a step that gave false. */
	enum truncation why_ended;
	bool is_whole;

	/* The kernel's walk by frame pointers, which reaches past the memory that was copied. */
	const struct frame *chain;
	uint32_t chain_depth;
	uint32_t chain_index; /* of this frame, once the memory has run out; until then zero */
	uint64_t first_record;
};

static inline uint64_t walk_address(const struct walk *walk)
{
	return walk->registers.values[walk->machine->program_counter];
}

static inline bool walk_end(struct walk *walk, enum truncation why)
{
	walk->why_ended = why;
	return false;
}

bool step_by_rule(struct walk *walk, const struct rule *rule);
/* For a frame whose frame pointer is known to be its own. */
bool step_by_record(struct walk *walk);
/* Where the instructions show nothing, it gives false unless the frame pointer is evidently this frame's own. */
bool step_without_table(struct walk *walk, struct inferred inferred, bool is_generated);
/* For a thread that was stopped at an address where there is no code, as after a call through a bad pointer. */
bool step_from_no_code(struct walk *walk);
