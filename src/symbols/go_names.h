/* Functions, lines and inline chains from a Go program's own table. */
#pragma once

#include "base/naming.h"
#include "elf/go_table.h"
#include "symbols/symbol.h"

/* Fills what each answer still lacks: its frames, and its symbol. The addresses ascend. */
must_check struct symv_error *go_name(const struct go_table *table, const elf_vaddr *addresses, size_t count,
				      const struct naming_request *request, struct naming *ret);
/* Appends the functions of this name. */
must_check struct symv_error *go_find(const struct go_table *table, struct span name, symbol_list *ret);
