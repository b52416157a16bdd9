/* Which BPF code and stubs exist: kallsyms, reconciled with the program list and with the changes made meanwhile. */
#pragma once

#include "base/containers/map.h"
#include "kernel/live/change.h"
#include "kernel/live/generated_lines.h"

struct code_symbol {
	struct span name;
	enum generated_list list;
	uint64_t start;
	uint64_t size;                       /* zero if only kallsyms knows it */
	const struct bpf_function *function; /* may be NULL */
};

struct code_symbols {
	struct code_symbol *items;
	size_t count;
	size_t capacity;
};

/* All zeros is one that has not begun. */
struct code_inventory {
	bool watched; /* every change since the beginning gets added */
	bool listed;  /* `functions` has every program */
	struct bpf_functions functions;
	struct kernel_changes changes;
	struct generated_lines generated;
	/* From addresses to indexes in the arrays above. */
	struct map function_at;
	struct map first_change_at;
	struct map last_change_at;
};

/* Lists the programs, or lists them anew. */
must_check struct symv_error *code_inventory_list_programs(struct code_inventory *inventory, struct bpf_reader *reader);
/* Takes what the change owns. */
must_check struct symv_error *code_inventory_add_change(struct code_inventory *inventory, struct kernel_change *change);
/* After a loss, since part of a history is worse than none. */
void code_inventory_forget_changes(struct code_inventory *inventory);
/* After the changes up to the pass's end. */
must_check struct symv_error *code_inventory_add_pass(struct code_inventory *inventory,
						      const struct kallsyms_pass *pass);
/* Whether it is whole, or has had all the passes that it gets. */
bool code_inventory_is_done(const struct code_inventory *inventory);
void code_inventory_release(struct code_inventory *inventory);

/* What existed before the first change. The result borrows from the inventory. */
must_check struct symv_error *code_inventory_symbols_before(const struct code_inventory *inventory,
							    struct code_symbols *ret);
/* What exists after the last one, if the programs were listed anew: */
must_check struct symv_error *code_inventory_symbols_after(const struct code_inventory *inventory,
							   struct code_symbols *ret);
/* Appends the lines of what exists after the last one. Addresses have `digits` digits. */
void code_inventory_format(const struct code_inventory *inventory, uint8_t digits, struct buffer *out);

/* What a change adds or removes. */
struct code_symbol code_symbol_of(const struct kernel_change *change);
