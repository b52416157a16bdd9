/* The symbols of one ELF file: .symtab, .dynsym, MiniDebugInfo and PLT stubs. The caller serializes calls. */
#pragma once

#include "base/notices.h"
#include "elf/elf.h"
#include "symbols/symbol.h"

struct symbol_table;

/*
 * Reads nothing yet. `code` is the file that holds the function descriptors of 64-bit PowerPC, which a separate debug
 * file lacks. Both files must outlive the table.
 */
must_check struct symv_error *symbol_table_create(const struct elf *elf, const struct elf *code,
						  struct notices *notices, struct symbol_table **ret);
void symbol_table_destroy(struct symbol_table *table);

/* Sets the symbol and aliases of each answer that has none yet. The addresses ascend. */
must_check struct symv_error *symbol_table_name(struct symbol_table *table, const elf_vaddr *addresses, size_t count,
						struct naming *ret);
/* Every range, owned by the table. */
must_check struct symv_error *symbol_table_ranges(struct symbol_table *table, const range_list **ret);
/* Appends the symbols that have this name or are variants of it. */
must_check struct symv_error *symbol_table_find(struct symbol_table *table, struct span name, symbol_list *ret);

/* Whether a function symbol's value is the address of a descriptor in .opd, not that of its code. */
bool elf_has_function_descriptors(const struct elf *elf);
