/*
 * Walking a unit's entries for the functions and inlined calls that cover the wanted addresses.
 *
 * A quick walk jumps over types and over functions that are not wanted, and stops once every address has a function.
 * But gcc puts lambdas and the methods of local classes inside those, so addresses that are left get a thorough walk.
 * A function that the quick walk can see always beats a hidden one, and an earlier one beats a later one: that makes an
 * answer independent of the other addresses in its batch.
 */
#include "dwarf/worker.h"

#define HIDDEN_FUNCTION (UINT32_C(1) << 31)

enum {
	/* Entries share the tails of their range lists, so a unit can have more ranges than bytes; but not by far. */
	RANGES_PER_BYTE = 16,
	RANGES_AT_LEAST = 1 << 20,
	PREFETCH_DISTANCE = 1024,
};

enum open_kind {
	OPEN_UNWANTED, /* nothing that is inlined here counts */
	OPEN_FUNCTION,
	OPEN_INLINE,
};

/* An entry whose children are being walked. */
struct open_scope {
	enum open_kind kind;
	uint32_t scope; /* DWARF_NO_SCOPE until it, or a call inside it, covers a wanted address */
	int64_t depth;  /* of the entry itself */
	size_t offset;
	struct filter filter; /* narrowed to the function */
	uint32_t function;
	size_t first_inline_range;
};

struct walk {
	struct worker *worker;
	struct walk_memory *memory;
	const struct unit *unit;
	struct unit_table *table;
	struct filter filter;
	bool inlines;
	bool thorough;
	uint8_t last_passed_role;
	uint64_t range_budget;

	struct cursor c;
	int64_t depth;
	size_t covered; /* addresses in the functions so far; one that two of them share counts twice */
	bool may_stop;
	bool done;
};

static struct open_scope *innermost(const struct walk *walk)
{
	return walk->memory->stack.count ? &walk->memory->stack.items[walk->memory->stack.count - 1] : NULL;
}

static struct symv_error *add_scope(struct walk *walk, const struct die *die, uint32_t parent, uint32_t *ret)
{
	struct unit_table *table = walk->table;
	struct function_name function;
	TRY(origins_name(&walk->worker->origins, walk->unit, die, &function));
	struct dwarf_scope scope = { { .function = function.name, .function_line = function.line }, parent, 1 };
	if (parent != DWARF_NO_SCOPE) {
		if (die_has(die, SLOT_CALL_FILE))
			TRY(line_header_path(&walk->worker->line_header, die_number(die, SLOT_CALL_FILE),
					     &scope.frame.file));
		scope.frame.line = (uint32_t)die_number(die, SLOT_CALL_LINE);
		scope.frame.column = (uint32_t)die_number(die, SLOT_CALL_COLUMN);
		scope.frame.discriminator = (uint32_t)die_number(die, SLOT_DISCRIMINATOR);
		scope.depth = table->scopes.items[parent].depth + 1;
	} else if (table->has_twins) {
		TRY(origins_file(walk->unit, die, &scope.function_file));
	}
	*ret = (uint32_t)table->scopes.count;
	return *ret < HIDDEN_FUNCTION && array_append(&table->scopes, scope) ? NULL : error_no_memory();
}

/* A call can cover an address that the calls around it do not. */
static struct symv_error *add_open_scopes(struct walk *walk)
{
	struct open_scope *last = innermost(walk);
	struct open_scope *open = last;
	while (open->scope == DWARF_NO_SCOPE)
		open--;
	for (; open < last; open++) {
		struct die die;
		struct cursor c = unit_cursor(walk->unit, open[1].offset);
		if (!die_read(&c, walk->unit->abbrevs, &die))
			return damage("a bad entry");
		TRY(add_scope(walk, &die, open->scope, &open[1].scope));
	}
	return NULL;
}

static struct symv_error *find_missing(struct walk *walk)
{
	struct walk_memory *memory = walk->memory;
	interval_array *map = &memory->function_map;
	map->count = memory->missing.count = 0;
	if (!intervals_flatten(&walk->worker->flattener, memory->function_ranges.items, memory->function_ranges.count,
			       map))
		return error_no_memory();
	for (size_t i = 0, next = 0; !walk->thorough && i < walk->filter.count; i++) {
		uint64_t address = walk->filter.addresses[i];
		while (next < map->count && map->items[next].end <= address)
			next++;
		if ((next == map->count || map->items[next].start > address) &&
		    !array_append(&memory->missing, address))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *close_function(struct walk *walk, const struct open_scope *open)
{
	struct walk_memory *memory = walk->memory;
	struct found_function *function = &memory->functions.items[open->function];
	size_t range_count = memory->inline_ranges.count - open->first_inline_range;
	function->first_inline = memory->inline_maps.count;
	if (range_count &&
	    !intervals_flatten(&walk->worker->flattener, memory->inline_ranges.items + open->first_inline_range,
			       range_count, &memory->inline_maps))
		return error_no_memory();
	function->inline_count = memory->inline_maps.count - function->first_inline;
	memory->inline_ranges.count = open->first_inline_range;

	if (walk->may_stop && walk->covered >= walk->filter.count) {
		TRY(find_missing(walk));
		walk->done = memory->missing.count == 0;
		walk->may_stop = false;
	}
	return NULL;
}

static struct symv_error *close_innermost(struct walk *walk)
{
	const struct open_scope *open = &walk->memory->stack.items[--walk->memory->stack.count];
	return open->kind == OPEN_FUNCTION ? close_function(walk, open) : NULL;
}

static struct symv_error *enter(struct walk *walk, struct open_scope *open)
{
	if (walk->memory->stack.count + 1 >= DWARF_NESTING_LIMIT)
		return damage("functions nested more than %d deep", DWARF_NESTING_LIMIT);
	open->depth = walk->depth++;
	return array_append(&walk->memory->stack, *open) ? NULL : error_no_memory();
}

static struct symv_error *jump_to_sibling(struct walk *walk, const struct die *die)
{
	uint64_t sibling = die->values[SLOT_SIBLING].number;
	if (sibling < cursor_offset(&walk->c))
		return damage("a sibling link that leads backwards");
	cursor_seek(&walk->c, sibling);
	return NULL;
}

/* For an entry that is of no use itself. */
static struct symv_error *pass_over(struct walk *walk, const struct abbrev *abbrev, const struct die *die)
{
	if (!abbrev->has_children)
		return NULL;
	if (!walk->thorough && die_has(die, SLOT_SIBLING))
		return jump_to_sibling(walk, die);
	return enter(walk, &(struct open_scope){ OPEN_UNWANTED });
}

/* Keeps the new ranges that hold a wanted address, and gives the addresses from the first of those to the last. */
static struct filter keep_wanted(struct walk *walk, interval_array *ranges, size_t first)
{
	struct filter filter = walk->filter;
	if (!filter.addresses)
		return filter;
	size_t lowest = filter.count;
	size_t highest = 0;
	size_t kept = first;
	for (size_t i = first; i < ranges->count; i++) {
		size_t from = filter_rank(filter, ranges->items[i].start);
		if (from == filter.count || filter.addresses[from] >= ranges->items[i].end)
			continue;
		size_t to = filter_rank(filter, ranges->items[i].end);
		lowest = MIN(lowest, from);
		highest = MAX(highest, to);
		walk->covered += to - from;
		ranges->items[kept++] = ranges->items[i];
	}
	ranges->count = kept;
	return (struct filter){ filter.addresses + lowest, highest > lowest ? highest - lowest : 0 };
}

/* Takes back the function's ranges, from `first` on, if they are those of one that the linker discarded. */
static struct symv_error *drop_if_discarded(struct walk *walk, const struct die *die, size_t first)
{
	interval_array *ranges = &walk->memory->function_ranges;
	if (ranges->count == first || ranges->items[first].end > walk->worker->discarded_end)
		return NULL;
	struct function_name function;
	TRY(origins_name(&walk->worker->origins, walk->unit, die, &function));
	if (!function.name ||
	    !function_symbols_have_name(&walk->worker->dwarf->functions, ranges->items[first].start, function.name))
		ranges->count = first;
	return NULL;
}

static struct described_extent extent_of(const interval_array *ranges, size_t first)
{
	const struct interval *range = ranges->count == first + 1 ? &ranges->items[first] : NULL;
	if (!range || range->end - range->start > UINT32_MAX)
		return (struct described_extent){ 0 };
	return (struct described_extent){ (uint32_t)range->start, (uint32_t)(range->end - range->start) };
}

static struct symv_error *visit_function(struct walk *walk, const struct abbrev *abbrev, const struct die *die)
{
	struct walk_memory *memory = walk->memory;
	bool hidden = memory->stack.count > 0;
	if (hidden && !walk->thorough)
		return pass_over(walk, abbrev, die);
	struct open_scope open = { OPEN_FUNCTION, .function = (uint32_t)memory->functions.count,
				   .first_inline_range = memory->inline_ranges.count };
	size_t first = memory->function_ranges.count;
	TRY(die_ranges(walk->unit, die, open.function | (hidden ? HIDDEN_FUNCTION : 0), &walk->range_budget,
		       &memory->function_ranges));
	TRY(drop_if_discarded(walk, die, first));
	struct described_extent extent = extent_of(&memory->function_ranges, first);
	open.filter = keep_wanted(walk, &memory->function_ranges, first);
	if (memory->function_ranges.count == first)
		return pass_over(walk, abbrev, die);

	TRY(add_scope(walk, die, DWARF_NO_SCOPE, &open.scope));
	walk->table->scopes.items[open.scope].extent = extent;
	if (!array_append(&memory->functions, (struct found_function){ open.scope }))
		return error_no_memory();
	if (abbrev->has_children && walk->inlines)
		return enter(walk, &open);
	TRY(close_function(walk, &open));
	return pass_over(walk, abbrev, die);
}

static struct symv_error *visit_inline(struct walk *walk, const struct abbrev *abbrev, const struct die *die,
				       size_t offset)
{
	const struct open_scope *parent = innermost(walk);
	if (!parent || parent->kind == OPEN_UNWANTED)
		return pass_over(walk, abbrev, die);
	struct open_scope open = { OPEN_INLINE, DWARF_NO_SCOPE, .offset = offset, .filter = parent->filter };
	interval_array *ranges = &walk->memory->inline_ranges;
	size_t first = ranges->count;
	TRY(die_ranges(walk->unit, die, 0, &walk->range_budget, ranges));
	size_t kept = first;
	for (size_t i = first; i < ranges->count; i++)
		if (filter_hits(open.filter, ranges->items[i].start, ranges->items[i].end))
			ranges->items[kept++] = ranges->items[i];
	ranges->count = kept;
	if (kept > first) {
		TRY(add_open_scopes(walk));
		TRY(add_scope(walk, die, parent->scope, &open.scope));
		/* The lowest value wins an overlap, and the latest scope is the innermost. */
		for (size_t i = first; i < kept; i++)
			ranges->items[i].value = ~open.scope;
	}
	return abbrev->has_children ? enter(walk, &open) : NULL;
}

static struct symv_error *visit(struct walk *walk)
{
	size_t offset = cursor_offset(&walk->c);
	uint64_t code = cursor_uleb(&walk->c);
	if (code == 0) {
		walk->depth--;
		return NULL;
	}
	const struct abbrev *abbrev = abbrev_find(walk->unit->abbrevs, code);
	if (!abbrev)
		return damage("an entry with an unknown abbreviation");
	struct die die;
	die_read_attributes(&walk->c, walk->unit->abbrevs, abbrev, &die);
	if (cursor_failed(&walk->c))
		return NULL;
	if (abbrev->role == ROLE_PLAIN) {
		walk->depth += abbrev->has_children;
		return NULL;
	}
	if (abbrev->role <= walk->last_passed_role)
		return jump_to_sibling(walk, &die);
	if (abbrev->role == ROLE_INLINE)
		return visit_inline(walk, abbrev, &die, offset);
	return abbrev->role == ROLE_FUNCTION ? visit_function(walk, abbrev, &die) : pass_over(walk, abbrev, &die);
}

/*
 * Passes over entries of fixed size, which are most of a unit, with two loads each and no branch that depends on their
 * kind. Stops before any other entry, and when the depth falls to `floor`.
 */
static void stride(struct walk *walk, int64_t floor)
{
	const struct stride *strides = walk->unit->abbrevs->strides;
	const uint8_t *bytes = walk->c.start;
	const size_t size = (size_t)(walk->c.end - bytes);
	const uint8_t last_passed_role = walk->last_passed_role;
	size_t offset = cursor_offset(&walk->c);
	int64_t depth = walk->depth;
	while (offset < size && depth > floor) {
		const struct stride *entry = &strides[bytes[offset]];
		size_t next = offset + entry->size;
		if (entry->role > last_passed_role || next > size)
			break;
		__builtin_prefetch((const void *)((uintptr_t)bytes + offset + PREFETCH_DISTANCE));
		uint32_t sibling; /* the unit's header keeps this inside it, even for a short entry */
		memcpy(&sibling, bytes + next - sizeof(sibling), sizeof(sibling));
		size_t target = next ^ ((next ^ sibling) & -(size_t)entry->jumps);
		if (target < next || target > size)
			break;
		offset = target;
		depth += entry->depth_change;
	}
	walk->c.next = bytes + offset;
	walk->depth = depth;
}

static struct symv_error *walk_entries(struct walk *walk)
{
	walk->c = unit_cursor(walk->unit, walk->unit->children_offset);
	walk->depth = 1;
	walk->memory->stack.count = 0;
	while (!walk->done) {
		const struct open_scope *open = innermost(walk);
		int64_t floor = open ? open->depth : 0;
		stride(walk, floor);
		if (walk->depth > floor && cursor_remaining(&walk->c))
			TRY(visit(walk));
		else if (cursor_failed(&walk->c))
			return damage("an entry that is cut, or of an unknown form");
		else if (open)
			TRY(close_innermost(walk));
		else if (cursor_remaining(&walk->c) && *walk->c.next)
			return damage("entries after its end");
		else
			break;
	}
	return NULL;
}

static bool is_c(const struct unit *unit)
{
	uint64_t language = die_number(&unit->root, SLOT_LANGUAGE);
	return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 || language == DW_LANG_C11 ||
	       language == DW_LANG_C17;
}

static struct symv_error *walk_thoroughly(struct walk *walk, struct filter filter)
{
	walk->filter = filter;
	walk->thorough = true;
	walk->may_stop = false;
	walk->last_passed_role = is_c(walk->unit) ? ROLE_TYPE : ROLE_CODELESS;
	TRY(walk_entries(walk));
	return find_missing(walk);
}

/* Fills one stretch of a function with its inlined calls, and with the function itself between them. */
static bool map_stretch(const struct walk_memory *memory, struct interval stretch, interval_array *ret)
{
	const struct found_function *function = &memory->functions.items[stretch.value & ~HIDDEN_FUNCTION];
	const struct interval *calls =
		function->inline_count ? memory->inline_maps.items + function->first_inline : NULL;
	size_t next = intervals_seek(calls, function->inline_count, stretch.start);
	for (uint64_t position = stretch.start; position < stretch.end;) {
		struct interval piece = { position, stretch.end, function->scope };
		if (next < function->inline_count && calls[next].start > position) {
			piece.end = MIN(piece.end, calls[next].start);
		} else if (next < function->inline_count) {
			piece.end = MIN(piece.end, calls[next].end);
			piece.value = ~calls[next++].value;
		}
		if (!array_append(ret, piece))
			return false;
		position = piece.end;
	}
	return true;
}

static struct symv_error *walk_unit(struct walk *walk)
{
	struct walk_memory *memory = walk->memory;
	if (!walk->filter.addresses)
		return walk_thoroughly(walk, walk->filter);
	TRY(walk_entries(walk));
	if (!walk->done)
		TRY(find_missing(walk));
	if (!memory->missing.count)
		return NULL;
	return walk_thoroughly(walk, (struct filter){ memory->missing.items, memory->missing.count });
}

/* Keeps the last line of one function from the next. But an assembler's macro can make many from one line. */
static struct symv_error *end_rows(const struct walk *walk)
{
	struct worker *worker = walk->worker;
	if (die_number(&walk->unit->root, SLOT_LANGUAGE) == DW_LANG_Mips_Assembler)
		return NULL;
	if (!unit_table_end_rows_at(walk->table, &walk->memory->function_ranges, &worker->flattener))
		return error_no_memory();
	/* Without a thorough walk, every address has its function. */
	if (!walk->thorough)
		return NULL;
	TRY(dwarf_list_functions(worker->dwarf));
	walk->table->symbols = &worker->dwarf->functions;
	return NULL;
}

/* Gold leaves the entries of all the functions that it folds, but no symbol for a static one. */
static struct symv_error *pair_twins(const struct walk *walk)
{
	scoped(map_release) struct map first_at = { 0 };
	struct dwarf_scope *scopes = walk->table->scopes.items;
	for (size_t i = 0; i < walk->table->scopes.count; i++) {
		if (!scopes[i].extent.size || !scopes[i].frame.function)
			continue;
		uint64_t key = (uint64_t)scopes[i].extent.size << 32 | scopes[i].extent.start;
		uint64_t first = map_get(&first_at, key);
		if (first == MAP_ABSENT && !map_put(&first_at, key, i))
			return error_no_memory();
		if (first != MAP_ABSENT && !scopes[first].twin &&
		    strcmp(scopes[first].frame.function, scopes[i].frame.function) != 0)
			scopes[first].twin = scopes[i].frame.function;
	}
	return NULL;
}

struct symv_error *read_scopes(struct worker *worker, const struct unit *unit, struct filter filter, bool inlines,
			       struct unit_table *table)
{
	struct walk_memory *memory = &worker->walk;
	memory->functions.count = memory->function_ranges.count = 0;
	memory->inline_ranges.count = memory->inline_maps.count = 0;
	uint64_t budget = RANGES_AT_LEAST + RANGES_PER_BYTE * (uint64_t)unit->header.bytes.size;
	struct walk walk = {
		.worker = worker,
		.memory = memory,
		.unit = unit,
		.table = table,
		.filter = filter,
		.inlines = inlines,
		.last_passed_role = ROLE_ABSTRACT,
		.range_budget = budget,
		.may_stop = !table->has_twins,
	};
	struct symv_error *err = walk_unit(&walk);
	worker->dwarf->allowance -= (int64_t)(budget - walk.range_budget);
	TRY(err);
	TRY(end_rows(&walk));
	if (table->has_twins)
		TRY(pair_twins(&walk));
	for (size_t i = 0; i < memory->function_map.count; i++)
		if (!map_stretch(memory, memory->function_map.items[i], &table->scope_map))
			return error_no_memory();
	return NULL;
}
