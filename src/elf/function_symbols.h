/* The function symbols of .symtab by address, to check what debug information says against them. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/sort.h"
#include "elf/symbols.h"

/* All zeros is empty. */
struct function_symbols {
	struct elf_symbols symbols;
	ARRAY(struct keyed) starts; /* to each one's index in `symbols` */
};

must_check struct symv_error *function_symbols_read(const struct elf *elf, struct function_symbols *ret);
void function_symbols_release(struct function_symbols *list);

/* Where the first one after the address starts, or UINT64_MAX. */
uint64_t function_symbols_next(const struct function_symbols *list, uint64_t address);
/* Whether one of them holds both the address and the byte before it. */
bool function_symbols_straddle(const struct function_symbols *list, uint64_t address);
/* Whether one that starts at the address has this size. */
bool function_symbols_have_size(const struct function_symbols *list, uint64_t address, uint64_t size);
/* Whether one that starts at the address has this name, or a variant of it. */
bool function_symbols_have_name(const struct function_symbols *list, uint64_t address, const char *name);
