/* Names from one owner's lines of kallsyms. The caller serializes calls on one table. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/sort.h"
#include "base/naming.h"
#include "base/offsets.h"

/* Set `lines`, `end` and `sorted`, and zero the rest. */
struct kallsyms_table {
	struct span lines;
	uint64_t end; /* of the owner's code: no function reaches past it */
	bool sorted;  /* the lines are known to be in order of address */

	ARRAY(struct keyed) entries; /* addresses, with the offsets of their lines */
	bool indexed;
	size_t searches; /* for one address each, in place of an index */
};

void kallsyms_table_release(struct kallsyms_table *table);

/*
 * Names each address base + offset. A function runs to the next symbol. A variable names only its first byte, since
 * much data has no symbol of its own.
 */
must_check struct symv_error *kallsyms_table_name(struct kallsyms_table *table, uint64_t base,
						  const object_offset *offsets, size_t count, struct arena *arena,
						  struct naming *ret);

/* Every symbol of this name or a variant. Positions count from `base`. A size is the distance to the next symbol. */
must_check struct symv_error *kallsyms_table_find(struct kallsyms_table *table, uint64_t base, struct span name,
						  name_match_visitor *visit, void *context);
