/* PLT stubs, which no symbol table lists. Each is decoded, since linkers differ in how they order and size them. */
#pragma once

#include "elf/elf.h"
#include "symbols/symbol.h"

/* Appends a symbol "name@plt" for each stub. The names go into the arena. */
must_check struct symv_error *plt_symbols(const struct elf *elf, struct arena *arena, symbol_list *ret);
