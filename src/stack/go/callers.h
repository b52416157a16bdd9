/*
 * Before Go 1.21, the functions that move to the system stack have no frame record, so a walk by frame pointers skips
 * their callers. This finds those again from the program's call instructions, on x86-64.
 */
#pragma once

#include "elf/go_table.h"
#include "stack/runtime.h"

enum {
	/* Real programs have about 300. */
	GO_SWITCH_CALL_LIMIT = 2048
};

struct go_switch_call {
	elf_vaddr return_address;
	elf_vaddr caller;
	elf_vaddr target;
	elf_vaddr closure; /* that it is given to run; zero if that is unknown */
};

struct go_program {
	struct go_table table;
	size_t call_count;
	struct go_switch_call calls[];
};

bool go_function_is(const struct go_table *table, const struct go_function *function, const char *name);
/* Negative if it is unknown. */
int32_t go_frame_size(const struct go_table *table, const struct go_function *function, elf_vaddr address);
bool go_has_frame(const struct go_table *table, const struct go_function *function);

/* To be freed with free(). NULL without memory. */
struct go_program *go_program_open(const struct elf *elf);
enum hidden_callers go_find_hidden_callers(const void *opened, struct stack_switch *at);
