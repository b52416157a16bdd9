/* Picks the source of the rule for an address in a file. */
#pragma once

#include "stack/rule.h"
#include "stack/runtime.h"

/* Differs between any two tables, even if the second is allocated where the first was. */
uint64_t unwind_tables_serial(const struct unwind_tables *tables);

/* For a return address, `offset` is that of the byte before it. `ret` has RULE_LARGEST_SIZE bytes. */
void unwind_tables_compile(struct unwind_tables *tables, const struct machine *machine, file_offset offset,
			   bool is_return, struct rule *ret);

/* NULL if it is none that is known. */
const struct machine *unwind_tables_machine(const struct unwind_tables *tables);

/* `offset` and `address` are the same place in the function that switches stacks. `tables` may be NULL. */
enum hidden_callers unwind_tables_find_hidden_callers(const struct unwind_tables *tables, file_offset offset,
						      uint64_t address, struct stack_switch *at);

/* How many bytes of its function come before the offset, and how many that has. False if .eh_frame does not say. */
bool unwind_tables_function_around(const struct unwind_tables *tables, file_offset offset, uint64_t *ret_before,
				   uint64_t *ret_size);
