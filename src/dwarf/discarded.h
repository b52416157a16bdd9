/*
 * Gold, and lld before 11, relocate a section that they discard as if it were at zero, so a function far into a large
 * one seems to lie in live code. Only the symbol table tells the two apart.
 */
#pragma once

#include "dwarf/reader.h"

/* Whether a symbol that starts at the address has the function's name, or a variant of it. */
must_check struct symv_error *symbol_confirms(struct dwarf *dwarf, uint64_t address, const char *function, bool *ret);
