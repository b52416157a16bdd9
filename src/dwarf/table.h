/* What one pass over a unit keeps: the scopes and line rows that cover the addresses it was for. */
#pragma once

#include "dwarf/intervals.h"
#include "dwarf/place.h"
#include "elf/function_symbols.h"

#define NO_TWIN UINT32_MAX

/* It lasts until the next row of its sequence. */
struct row {
	uint64_t address;
	const char *file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

struct sequence {
	uint64_t end;
	size_t first_row;
	size_t row_count;
	uint32_t first_file;
	uint32_t first_line;
	uint32_t twin; /* the next one with the same start, as when a linker folds functions */
};

/* All zeros is an empty table. */
struct unit_table {
	ARRAY(struct dwarf_scope) scopes;
	interval_array scope_map; /* to the innermost scope */
	ARRAY(struct row) rows;
	ARRAY(struct sequence) sequences;
	interval_array sequence_map;
	bool has_twins;
	interval_array lineless;                /* from the start of a function to its first row */
	const struct function_symbols *symbols; /* if set, they end the rows that lie outside every scope */
};

void unit_table_release(struct unit_table *table);
void unit_table_clear_scopes(struct unit_table *table);
void unit_table_clear_lines(struct unit_table *table);
size_t unit_table_size(const struct unit_table *table);

/*
 * A row lasts until the next, so it runs on into a function that starts without one, as gcc's cold parts can. Fills
 * `lineless`, once the lines have been read. False without memory.
 */
must_check bool unit_table_end_rows_at(struct unit_table *table, const interval_array *functions,
				       struct flattener *flattener);

/* Moves through a table by ascending address. All zeros is before the first. */
struct table_position {
	uint32_t scope;
	const struct row *row; /* or NULL */
	uint64_t scope_end;    /* up to here these two stay the same */
	uint64_t row_end;
	const struct row *last_row; /* of the sequence */
	uint64_t sequence_end;
};

/* Gives the answer for the address, and how far that stays the same. */
struct dwarf_place unit_table_advance(const struct unit_table *table, uint64_t address, struct table_position *position,
				      uint64_t *ret_end);
