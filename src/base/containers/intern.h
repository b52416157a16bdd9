/*
 * Numbers distinct byte strings from 0, in the order of first sight: names, stacks, or structs without padding.
 * All zeros is an empty table.
 */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"

#define INTERN_NONE UINT32_MAX

struct intern_table {
	ARRAY(struct span) keys; /* by number; copies that never move, aligned to 8 bytes and followed by a NUL */
	struct intern_slot *slots;
	size_t capacity;
	struct arena arena;
};

void intern_release(struct intern_table *table);
/* The key's number, which is the earlier keys.count if it is new. INTERN_NONE without memory. */
must_check uint32_t intern(struct intern_table *table, struct span key);
/* INTERN_NONE if absent. */
uint32_t intern_find(const struct intern_table *table, struct span key);

static inline const char *intern_string(const struct intern_table *table, uint32_t number)
{
	return (const char *)table->keys.items[number].data;
}
