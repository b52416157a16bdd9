/*
 * Whether debug information is about the code that is at an address now. A tool that moves code after linking, and a
 * linker that discards some, can both leave it behind. The symbol table then wins. The caller serializes calls.
 */
#pragma once

#include "base/containers/map.h"
#include "symbols/function_bounds.h"
#include "symbols/symbol_table.h"

enum agreement {
	AGREEMENT_HOLDS,
	AGREEMENT_RENAMED, /* the lines hold, and the symbol has the function's name */
	AGREEMENT_MOVED,   /* nothing that it says holds */
};

/* The first three are the caller's to set, and the rest starts as zeros. */
struct agreement_check {
	struct symbol_table *symbols;
	const struct function_bounds *bounds;
	bool keeps_discarded_offsets;

	struct map symbol_names; /* their hashes; read on the first doubt */
	bool names_listed;
};

void agreement_check_release(struct agreement_check *check);
/* For an answer that has frames. */
must_check struct symv_error *agreement_of(struct agreement_check *check, elf_vaddr address,
					   const struct naming *naming, enum agreement *ret);
/* Whether the symbol, or one of its aliases, is that function's. */
bool naming_has_symbol_for(const struct naming *naming, const char *function);
