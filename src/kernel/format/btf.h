/* The names and types in BPF's type format, in this machine's byte order. */
#pragma once

#include "base/containers/array.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/span.h"

/* All zeros has no names. It borrows the bytes. */
struct btf {
	struct span types;
	ARRAY(uint32_t) type_offsets; /* by type ID, from 1 */
	struct span strings;
	ARRAY(uint32_t) name_offsets; /* by type ID, from 1 */
	bool whole;                   /* every type is there */
};

/* Keeps the types before the first one that is damaged or of an unknown kind. Fails only without memory. */
must_check struct symv_error *btf_parse(struct span bytes, struct btf *ret);
void btf_release(struct btf *btf);

/* At the type's `struct btf_type`; empty if there is none. */
struct cursor btf_type_cursor(const struct btf *btf, uint32_t type_id);

/* NULL if there is none. */
const char *btf_type_name(const struct btf *btf, uint32_t type_id);
/* A module's types and strings are numbered on from the kernel's, which must be whole. */
const char *btf_module_type_name(const struct btf *kernel, const struct btf *module, uint32_t type_id);

static inline const char *btf_string(const struct btf *btf, uint32_t offset)
{
	return span_string_at(btf->strings, offset);
}
