/* The DWARF expressions that call frame information may use. */
#pragma once

#include "stack/memory.h"

#define EXPRESSION_STEP_LIMIT 1000

/* `block` starts with the expression's size. `initial`, unless it is NULL, is on the stack at the start. */
bool expression_evaluate(struct span block, const struct registers *registers, struct stack_memory *memory,
			 const uint64_t *initial, uint64_t *ret);
