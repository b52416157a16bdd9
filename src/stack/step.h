/* One step of a walk: from a frame's registers to its caller's. */
#pragma once

#include "stack/memory.h"
#include "stack/rule.h"

struct walk {
	const struct machine *machine;
	struct process_view *view;
	struct stack_memory stack;
	struct registers registers;
	bool is_return;            /* the program counter is a return address, rather than where the code was stopped */
	uint64_t floor;            /* the stack pointer, or the least that it can be when it is not known */
	enum truncation why_ended; /* after a step that gave false */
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
/* For code that has no table. It gives false unless the frame pointer is evidently this frame's own. */
bool step_by_frame_pointer(struct walk *walk, bool is_generated);
