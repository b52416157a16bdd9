#include "dwarf/table.h"

enum {
	TWIN_LIMIT = 256
};

void unit_table_release(struct unit_table *table)
{
	free(table->scopes.items);
	free(table->scope_map.items);
	free(table->rows.items);
	free(table->sequences.items);
	free(table->sequence_map.items);
	free(table->lineless.items);
}

void unit_table_clear_scopes(struct unit_table *table)
{
	table->scopes.count = table->scope_map.count = table->lineless.count = 0;
	table->symbols = NULL;
}

void unit_table_clear_lines(struct unit_table *table)
{
	table->rows.count = table->sequences.count = table->sequence_map.count = 0;
	table->has_twins = false;
}

size_t unit_table_size(const struct unit_table *table)
{
	return table->scopes.capacity * sizeof(struct dwarf_scope) + table->rows.capacity * sizeof(struct row) +
	       table->sequences.capacity * sizeof(struct sequence) +
	       (table->scope_map.capacity + table->sequence_map.capacity) * sizeof(struct interval);
}

/* The interval that holds the address, or NULL; and how far that stays so. */
static const struct interval *find(const interval_array *map, uint64_t address, uint64_t *ret_end)
{
	size_t index = intervals_seek(map->items, map->count, address);
	if (index == map->count) {
		*ret_end = UINT64_MAX;
		return NULL;
	}
	const struct interval *interval = &map->items[index];
	*ret_end = interval->start <= address ? interval->end : interval->start;
	return interval->start <= address ? interval : NULL;
}

/* A function's lines start in its own file, at its declaration or soon after. */
static uint64_t misfit(const struct sequence *sequence, const struct dwarf_scope *function)
{
	uint32_t first = sequence->first_line, declared = function->frame.function_line;
	uint64_t faults = 2U * (sequence->first_file != function->function_file) + (first < declared);
	return faults << 32 | (first < declared ? declared - first : first - declared);
}

/* Of the lines of functions that were folded into one, those that belong to the function that was chosen. */
static const struct sequence *choose_twin(const struct unit_table *table, const struct sequence *first, uint32_t scope)
{
	if (scope == DWARF_NO_SCOPE)
		return first;
	while (table->scopes.items[scope].parent != DWARF_NO_SCOPE)
		scope = table->scopes.items[scope].parent;
	const struct dwarf_scope *function = &table->scopes.items[scope];
	const struct sequence *best = first;
	const struct sequence *twin = first;
	for (size_t i = 0; i < TWIN_LIMIT && twin->twin != NO_TWIN; i++) {
		twin = &table->sequences.items[twin->twin];
		if (twin->end == first->end && misfit(twin, function) < misfit(best, function))
			best = twin;
	}
	return best;
}

static void enter_sequence(const struct unit_table *table, uint64_t address, struct table_position *position)
{
	const struct interval *interval = find(&table->sequence_map, address, &position->sequence_end);
	position->row = NULL;
	if (!interval)
		return;
	const struct sequence *sequence = &table->sequences.items[interval->value];
	if (sequence->twin != NO_TWIN) {
		sequence = choose_twin(table, sequence, position->scope);
		position->sequence_end = MIN(position->sequence_end, position->scope_end);
	}
	position->row = &table->rows.items[sequence->first_row];
	position->last_row = position->row + sequence->row_count - 1;
}

/* The last row that starts at or before the address. It is usually the next. */
static const struct row *seek_row(const struct row *row, const struct row *last, uint64_t address)
{
	size_t count = (size_t)(last - row) + 1;
	if (count > 2 && row[2].address > address)
		count = 2;
	for (; count > 1; count -= count / 2)
		row = row[count / 2].address <= address ? row + count / 2 : row;
	return row;
}

bool unit_table_end_rows_at(struct unit_table *table, const interval_array *functions, struct flattener *flattener)
{
	auto_array interval_array found = { 0 };
	for (size_t i = 0; i < functions->count; i++) {
		struct interval range = functions->items[i];
		uint64_t end;
		const struct interval *interval = find(&table->sequence_map, range.start, &end);
		if (!interval)
			continue;
		const struct sequence *sequence = &table->sequences.items[interval->value];
		const struct row *first = &table->rows.items[sequence->first_row];
		const struct row *last = first + sequence->row_count - 1;
		const struct row *row = seek_row(first, last, range.start);
		range.end = MIN(range.end, row < last ? MIN(end, row[1].address) : end);
		if (row->address < range.start && !array_append(&found, range))
			return false;
	}
	return intervals_flatten(flattener, found.items, found.count, &table->lineless);
}

static void advance(const struct unit_table *table, uint64_t address, struct table_position *position)
{
	if (address >= position->scope_end) {
		const struct interval *interval = find(&table->scope_map, address, &position->scope_end);
		position->scope = interval ? interval->value : DWARF_NO_SCOPE;
	}
	if (address < position->row_end)
		return;
	if (address >= position->sequence_end)
		enter_sequence(table, address, position);
	position->row_end = position->sequence_end;
	if (!position->row)
		return;
	position->row = seek_row(position->row, position->last_row, address);
	if (position->row < position->last_row)
		position->row_end = MIN(position->row_end, position->row[1].address);
}

struct dwarf_place unit_table_advance(const struct unit_table *table, uint64_t address, struct table_position *position,
				      uint64_t *ret_end)
{
	advance(table, address, position);
	*ret_end = MIN(position->scope_end, position->row_end);
	const struct row *row = position->row;
	if (table->lineless.count) {
		uint64_t end;
		if (find(&table->lineless, address, &end))
			row = NULL;
		*ret_end = MIN(*ret_end, end);
	}
	/* Nor does a row run on into a function that only has a symbol, as one in top-level asm. */
	if (position->scope == DWARF_NO_SCOPE && row && table->symbols) {
		uint64_t next_function = function_symbols_next(table->symbols, row->address);
		if (address < next_function)
			*ret_end = MIN(*ret_end, next_function);
		else
			row = NULL;
	}
	if (!row)
		return (struct dwarf_place){ .scope = position->scope };
	return (struct dwarf_place){ { NULL, row->file, row->line, row->column, row->discriminator },
				     position->scope,
				     true };
}
