/* A function's name, which may stand on its own entry, its abstract origin or its declaration, in any unit. */
#pragma once

#include "dwarf/entries/unit.h"

#define UNKNOWN_FILE UINT32_MAX

enum {
	ORIGIN_MEMO_SIZE = 1024
};

struct function_name {
	const char *name; /* the linkage name if there is one */
	uint32_t line;
	bool is_linkage_name;
};

/* All zeros is empty. */
struct origins {
	/* The units that references have led to, and their abbreviations, by where their bytes are. */
	struct map unit_numbers;
	struct map table_numbers;
	ARRAY(struct unit *) units;
	ARRAY(struct abbrev_table *) tables;

	struct intern_table names; /* those that stood in a window's own bytes */

	/* A function is inlined many times, so the latest targets are remembered. */
	struct origin_memo {
		const struct debug_file *file;
		uint64_t entry;
		struct function_name function;
	} memos[ORIGIN_MEMO_SIZE];
};

void origins_release(struct origins *origins);
must_check struct symv_error *origins_name(struct origins *origins, const struct unit *unit, const struct die *die,
					   struct function_name *ret);
/* The number of the function's file in the unit's line table, or UNKNOWN_FILE. */
must_check struct symv_error *origins_file(const struct unit *unit, const struct die *die, uint32_t *ret);
