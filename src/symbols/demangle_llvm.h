/* LLVM's C++ demangler, which reads what libiberty cannot: the constraints of C++20, and long names. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* False in a build without LLVM's headers. */
extern const bool have_llvm_demangler;

/* A string to free. NULL for a name that is not valid, or that spells more than `limit` bytes. Thread-safe. */
char *demangle_with_llvm(const char *name, size_t length, size_t limit);
