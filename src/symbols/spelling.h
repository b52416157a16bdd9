/* Compilers, linkers and debug information spell one function's name in several ways. */
#pragma once

#include <stdbool.h>

/*
 * Whether a name from debug information and a symbol are of one function: but for a suffix such as .cold or @VERSION,
 * the kind of a constructor, or the mangling, which debug information leaves out for some functions.
 */
bool spells_same_function(const char *described, const char *symbol);
/* Whether one of two plain names is a library's own name for the other, as __libc_malloc is for malloc. */
bool is_internal_alias(const char *a, const char *b);
