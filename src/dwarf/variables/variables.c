#include "dwarf/variables/variables.h"

#include "base/containers/search.h"
#include "dwarf/variables/constants.h"
#include "dwarf/variables/entry.h"
#include "dwarf/worker.h"

struct question {
	struct entry_units units;
	symv_variable_visitor *visit;
	void *context;
};

static void question_release(struct question *question)
{
	entry_units_release(&question->units);
}

static struct symv_error *name_of(struct entry_units *units, const struct entry *entry, const char **ret)
{
	struct entry named;
	TRY(entry_with(units, entry, ATTRIBUTE_NAME, &named));
	*ret = NULL;
	return named.unit ? unit_string(&named.unit->unit, named.attributes[ATTRIBUTE_NAME].value, ret) : NULL;
}

/* Adds what every variable has, and passes it on. */
static struct symv_error *describe(struct question *question, const struct entry *entry, struct symv_variable variable)
{
	struct entry_units *units = &question->units;
	struct entry found;
	TRY(name_of(units, entry, &variable.name));
	TRY(entry_with(units, entry, ATTRIBUTE_DECL_FILE, &found));
	TRY(entry_file(&found, &variable.file));
	TRY(entry_with(units, entry, ATTRIBUTE_DECL_LINE, &found));
	uint64_t line = 0;
	entry_number(&found, ATTRIBUTE_DECL_LINE, &line);
	variable.line = (uint32_t)line;
	TRY(entry_with(units, entry, ATTRIBUTE_TYPE, &found));
	TRY(entry_follow(units, &found, ATTRIBUTE_TYPE, &found));
	bool has_size;
	TRY(type_size(units, &found, &variable.size, &has_size));
	variable.size = has_size ? variable.size : 0;
	variable.flags |= has_size ? SYMV_VARIABLE_HAS_SIZE : 0;
	question->visit(question->context, &variable);
	return NULL;
}

static bool is_function(const struct entry *entry)
{
	return entry->tag == DW_TAG_subprogram || entry->tag == DW_TAG_inlined_subroutine;
}

static struct symv_error *holds(const struct entry *entry, uint64_t address, uint64_t *budget, bool *ret)
{
	static const struct {
		enum attribute attribute;
		enum slot slot;
	} places[] = { { ATTRIBUTE_LOW_PC, SLOT_LOW_PC },
		       { ATTRIBUTE_HIGH_PC, SLOT_HIGH_PC },
		       { ATTRIBUTE_RANGES, SLOT_RANGES } };
	struct die die = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		die.slots |= (uint32_t)entry_has(entry, places[i].attribute) << places[i].slot;
		die.values[places[i].slot] = entry->attributes[places[i].attribute].value;
	}
	auto_array interval_array ranges = { 0 };
	TRY(die_ranges(&entry->unit->unit, &die, 0, budget, &ranges));
	*ret = false;
	for (size_t i = 0; i < ranges.count; i++)
		*ret |= ranges.items[i].start <= address && address < ranges.items[i].end &&
			(entry->tag != DW_TAG_subprogram || !is_discarded(entry->unit->unit.dwarf, ranges.items[i]));
	return NULL;
}

/* The innermost function at the address, inlined or not, and the real one around it. Neither has a unit if none is. */
static struct symv_error *find_function(struct entry_unit *unit, uint64_t address, struct entry *ret,
					struct entry *ret_real)
{
	uint64_t budget = (uint64_t)unit->unit.dwarf->full_allowance;
	struct entry entry = { .end = unit->unit.header.root_offset };
	*ret = *ret_real = (struct entry){ 0 };
	for (int64_t depth = 0, found_depth = -1; entry.end < unit->unit.header.bytes.size && depth > found_depth;) {
		TRY(entry_read(unit, entry.end, &entry));
		bool found = false;
		if (is_function(&entry))
			TRY(holds(&entry, address, &budget, &found));
		if (found) {
			*ret = entry;
			*ret_real = entry.tag == DW_TAG_subprogram ? entry : *ret_real;
			found_depth = depth;
		}
		depth += entry.tag ? entry.has_children : -1;
	}
	return NULL;
}

static struct symv_error *visit_local(struct question *question, const struct entry *entry, const struct entry *real,
				      const char *function)
{
	struct symv_variable variable = { .function = function };
	bool in_frame;
	TRY(location_in_frame(entry, real, &variable.frame_offset, &in_frame));
	variable.frame_offset = in_frame ? variable.frame_offset : 0;
	variable.flags = in_frame ? SYMV_VARIABLE_HAS_FRAME_OFFSET : 0;
	if (entry_number(entry, ATTRIBUTE_TAG_OFFSET, &variable.tag_offset))
		variable.flags |= SYMV_VARIABLE_HAS_TAG_OFFSET;
	return describe(question, entry, variable);
}

static struct symv_error *visit_locals_in(struct question *question, uint64_t offset, uint64_t address)
{
	struct entry_unit *unit;
	struct entry entry, real;
	TRY(entry_units_open(&question->units, offset, &unit));
	TRY(find_function(unit, address, &entry, &real));
	/* For each open entry, the function that its variables belong to. NULL is for those of no frame here. */
	auto_array ARRAY(const char *) functions = { 0 };
	while (entry.unit) {
		const char *function = functions.count ? functions.items[functions.count - 1] : NULL;
		if (functions.count == 0 || (function && entry.tag == DW_TAG_inlined_subroutine)) {
			TRY(name_of(&question->units, &entry, &function));
			function = function ?: "";
		} else if (entry.tag == DW_TAG_subprogram || entry.tag == DW_TAG_subroutine_type) {
			function = NULL;
		} else if (function && (entry.tag == DW_TAG_variable || entry.tag == DW_TAG_formal_parameter)) {
			TRY(visit_local(question, &entry, &real, *function ? function : NULL));
		}
		if (entry.has_children && !array_append(&functions, function))
			return error_no_memory();
		functions.count -= !entry.tag && functions.count;
		if (functions.count == 0)
			break;
		TRY(entry_read(unit, entry.end, &entry));
	}
	return NULL;
}

static struct symv_error *visit_locals(struct question *question, uint64_t address)
{
	struct dwarf *dwarf = question->units.dwarf;
	TRY(map_all_units(dwarf));
	const interval_array *map = &dwarf->unit_map;
	size_t at = intervals_seek(map->items, map->count, address);
	if (at == map->count || map->items[at].start > address)
		return NULL;
	uint64_t offset = dwarf->units.items[map->items[at].value].offset;
	return note_unit_damage(dwarf, offset, visit_locals_in(question, offset, address));
}

static struct symv_error *list_globals_in(struct dwarf *dwarf, uint64_t offset, struct dwarf_globals *globals)
{
	scoped(entry_units_release) struct entry_units units = { dwarf };
	struct entry_unit *unit;
	TRY(entry_units_open(&units, offset, &unit));
	for (struct entry entry = { .end = unit->unit.header.root_offset }; entry.end < unit->unit.header.bytes.size;) {
		TRY(entry_read(unit, entry.end, &entry));
		struct dwarf_global global = { .unit = offset, .entry = entry.offset };
		if (entry.tag == DW_TAG_variable && location_is_address(&entry, &global.address) &&
		    !array_append(&globals->by_address, global))
			return error_no_memory();
	}
	return NULL;
}

static int compare_globals(const void *left, const void *right)
{
	const struct dwarf_global *a = left, *b = right;
	return COMPARE(a->address, b->address) ?: COMPARE(a->unit, b->unit) ?: COMPARE(a->entry, b->entry);
}

/* No table says which unit has a variable. */
static struct symv_error *list_globals(struct dwarf *dwarf, struct dwarf_globals *globals)
{
	globals->by_address.count = 0;
	TRY(debug_file_list_units(dwarf->file));
	for (size_t i = 0; i < dwarf->file->unit_offsets.count; i++) {
		uint64_t offset = dwarf->file->unit_offsets.items[i];
		TRY(note_unit_damage(dwarf, offset, list_globals_in(dwarf, offset, globals)));
	}
	array_sort(globals->by_address.items, globals->by_address.count, sizeof(struct dwarf_global), compare_globals);
	globals->listed = true;
	return NULL;
}

static struct symv_error *visit_global(struct question *question, const struct dwarf_global *global)
{
	struct entry_unit *unit;
	struct entry entry;
	TRY(entry_units_open(&question->units, global->unit, &unit));
	TRY(entry_read(unit, global->entry, &entry));
	return describe(question, &entry, (struct symv_variable){ 0 });
}

static struct symv_error *visit_globals(struct question *question, struct dwarf_globals *globals, uint64_t address)
{
	struct dwarf *dwarf = question->units.dwarf;
	if (!globals->listed)
		TRY(list_globals(dwarf, globals));
	const struct dwarf_global *all = globals->by_address.items;
	for (size_t at = partition_point(i, 0, globals->by_address.count, all[i].address < address);
	     at < globals->by_address.count && all[at].address == address; at++)
		TRY(note_unit_damage(dwarf, all[at].unit, visit_global(question, &all[at])));
	return NULL;
}

struct symv_error *dwarf_visit_variables(struct dwarf *dwarf, struct dwarf_globals *globals, elf_vaddr address,
					 enum symv_variable_kind kind, symv_variable_visitor *visit, void *context)
{
	scoped(question_release) struct question question = { .units = { dwarf }, .visit = visit, .context = context };
	TRY(dwarf_prepare(dwarf, 1));
	TRY(kind == SYMV_VARIABLES_LOCAL ? visit_locals(&question, address.value)
					 : visit_globals(&question, globals, address.value));
	dwarf_report_loss(dwarf);
	return NULL;
}
