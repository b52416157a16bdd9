/* C++, Rust and OCaml names as people write them. */
#pragma once

#include "base/io/buffer.h"

#define DEMANGLE_INPUT_LIMIT (16 << 10)
#define DEMANGLE_OUTPUT_LIMIT (256 << 10)

/* "caml", and the name of a module. */
static inline bool looks_like_ocaml(const char *name)
{
	return name[0] == 'c' && strncmp(name, "caml", 4) == 0 && name[4] >= 'A' && name[4] <= 'Z';
}

static inline bool looks_mangled(const char *name)
{
	return name[0] == '_' ? name[1] == 'Z' || name[1] == 'R' : looks_like_ocaml(name);
}

/*
 * Appends the demangled name, without a NUL; a suffix such as @plt is kept. False, with nothing appended, for a name
 * that is not mangled or is past a limit. Thread-safe.
 */
bool demangle(const char *name, struct buffer *out);
