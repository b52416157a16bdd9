/* A language whose runtime keeps its own account of frames. Each has a folder here, and a row in runtime.c. */
#pragma once

#include "elf/elf.h"
#include "stack/memory.h"
#include "stack/rule.h"

/* A walk that has come to a RULE_SWITCHES_STACK without a frame record. Its addresses are run-time ones. */
struct stack_switch {
	const struct frame *frames; /* so far; the last is the function that switches */
	uint32_t depth;
	struct stack_memory *stack;
	uint64_t stack_pointer;
	uint64_t frame_pointer;
	uint64_t next_return_address; /* where the frame pointer leads */
	uint64_t bias;                /* of the file */

	uint64_t hidden[2]; /* the return addresses between the two */
	size_t hidden_count;
};

enum hidden_callers {
	HIDDEN_CALLERS_UNKNOWN,
	HIDDEN_CALLERS_FOUND,
	HIDDEN_CALLERS_NONE, /* the stack that was left is no longer this thread's, so the walk is whole */
};

struct runtime {
	bool (*is_in_file)(const struct elf *elf);
	/* Whether open() may read this section of such a file. The recorder loads no others. */
	bool (*needs_section)(const struct elf_section *section);
	/* Gives what find_rule() needs, to be freed with free(). The file outlives it. NULL without memory. */
	void *(*open)(const struct elf *elf);
	/* Leaves `ret` alone, and gives false, if the runtime cannot tell. */
	bool (*find_rule)(const void *opened, const struct machine *machine, elf_vaddr address, bool is_return,
			  struct rule *ret);
	enum hidden_callers (*find_hidden_callers)(const void *opened, struct stack_switch *at);
};

/* NULL if the file holds none. */
const struct runtime *runtime_of_file(const struct elf *elf);
