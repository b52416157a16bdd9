#include "dwarf/variables/entry.h"

#include "dwarf/files/links.h"
#include "dwarf/variables/constants.h"

enum {
	REFERENCE_CHAIN_LIMIT = 16
};

static const uint16_t attribute_codes[ATTRIBUTE_COUNT] = {
	[ATTRIBUTE_NAME] = DW_AT_name,
	[ATTRIBUTE_LOW_PC] = DW_AT_low_pc,
	[ATTRIBUTE_HIGH_PC] = DW_AT_high_pc,
	[ATTRIBUTE_RANGES] = DW_AT_ranges,
	[ATTRIBUTE_ORIGIN] = DW_AT_abstract_origin,
	[ATTRIBUTE_SPECIFICATION] = DW_AT_specification,
	[ATTRIBUTE_DECL_FILE] = DW_AT_decl_file,
	[ATTRIBUTE_DECL_LINE] = DW_AT_decl_line,
	[ATTRIBUTE_LOCATION] = DW_AT_location,
	[ATTRIBUTE_FRAME_BASE] = DW_AT_frame_base,
	[ATTRIBUTE_TAG_OFFSET] = DW_AT_LLVM_tag_offset,
	[ATTRIBUTE_TYPE] = DW_AT_type,
	[ATTRIBUTE_BYTE_SIZE] = DW_AT_byte_size,
	[ATTRIBUTE_COUNT_OF_ITEMS] = DW_AT_count,
	[ATTRIBUTE_LOWER_BOUND] = DW_AT_lower_bound,
	[ATTRIBUTE_UPPER_BOUND] = DW_AT_upper_bound,
	[ATTRIBUTE_LOCATION_LIST_BASE] = DW_AT_loclists_base,
};

void entry_units_release(struct entry_units *units)
{
	for (size_t i = 0; i < units->units.count; i++) {
		struct entry_unit *unit = units->units.items[i];
		abbrev_table_release(&unit->root_abbrevs);
		map_release(&unit->abbrev_offsets);
		line_header_release(&unit->lines);
		debug_file_destroy(unit->split_file.file);
		free(unit);
	}
	free(units->units.items);
	map_release(&units->numbers);
}

static struct symv_error *spend(const struct entry_unit *unit, size_t bytes)
{
	struct dwarf *dwarf = unit->unit.dwarf;
	dwarf->allowance -= (int64_t)bytes;
	return dwarf->allowance < 0 ? damage("more shared entries than the file's size accounts for") : NULL;
}

struct attribute_spec {
	uint64_t name;
	uint64_t form;
	int64_t constant;
};

/* False at the end of the abbreviation. */
static bool next_spec(struct cursor *c, struct attribute_spec *ret)
{
	ret->name = cursor_uleb(c);
	ret->form = cursor_uleb(c);
	ret->constant = ret->form == DW_FORM_implicit_const ? cursor_sleb(c) : 0;
	return (ret->name || ret->form) && !cursor_failed(c);
}

static struct symv_error *list_abbrevs(struct entry_unit *unit)
{
	struct cursor c = debug_file_cursor(unit->unit.file, SECTION_ABBREV, unit->unit.header.abbrev_offset);
	size_t remaining = cursor_remaining(&c);
	for (uint64_t code; (code = cursor_uleb(&c)) && code <= UINT32_MAX;) {
		if (!map_put(&unit->abbrev_offsets, code, cursor_offset(&c)))
			return error_no_memory();
		cursor_uleb(&c);
		cursor_skip(&c, 1);
		for (struct attribute_spec spec; next_spec(&c, &spec);) {
		}
	}
	return spend(unit, remaining - cursor_remaining(&c));
}

static struct symv_error *add_unit(struct entry_units *units, struct entry_unit **ret)
{
	auto_free struct entry_unit *unit = calloc(1, sizeof(*unit));
	if (!unit || !array_reserve(&units->units, units->units.count + 1))
		return error_no_memory();
	*ret = units->units.items[units->units.count++] = take_ptr(unit);
	return NULL;
}

static struct symv_error *open_unit(struct entry_units *units, struct debug_file *file, uint64_t offset,
				    struct entry_unit **ret)
{
	uint64_t key = (uintptr_t)file->sections[SECTION_INFO].data + offset, number = map_get(&units->numbers, key);
	if (number != MAP_ABSENT) {
		*ret = units->units.items[number];
		return NULL;
	}
	TRY(add_unit(units, ret));
	TRY(unit_open(units->dwarf, file, offset, UNIT_ROOT_ONLY, &(*ret)->root_abbrevs, &(*ret)->unit));
	TRY(list_abbrevs(*ret));
	return map_put(&units->numbers, key, units->units.count - 1) ? NULL : error_no_memory();
}

struct symv_error *entry_units_open(struct entry_units *units, uint64_t offset, struct entry_unit **ret)
{
	TRY(open_unit(units, units->dwarf->file, offset, ret));
	if (!die_has(&(*ret)->unit.root, SLOT_SPLIT_NAME))
		return NULL;
	struct entry_unit *split;
	TRY(add_unit(units, &split));
	split->skeleton = *ret;
	TRY(open_split_unit(&(*ret)->unit, &split->split_file, &split->root_abbrevs, &split->unit));
	if (!split->unit.file)
		return NULL;
	*ret = split;
	return list_abbrevs(split);
}

static struct attribute_value read_value(struct cursor *c, const struct form_table *forms, struct attribute_spec spec)
{
	struct attribute_value read = { .form = (uint16_t)spec.form };
	struct form form = form_of(forms, spec.form);
	if (spec.form == DW_FORM_implicit_const)
		read.value = (struct value){ .number = (uint64_t)spec.constant, .kind = VALUE_NUMBER };
	else if (form.storage == STORED_BLOCK)
		read.block = cursor_take(c, cursor_uleb(c));
	else if (form.storage == STORED_BLOCK1)
		read.block = cursor_take(c, cursor_u8(c));
	else
		read.value = form_read(c, forms, form);
	return read;
}

struct symv_error *entry_read(struct entry_unit *unit, uint64_t offset, struct entry *ret)
{
	*ret = (struct entry){ .unit = unit, .offset = offset };
	struct cursor c = unit_cursor(&unit->unit, offset);
	uint64_t code = cursor_uleb(&c),
		 at = code && code <= UINT32_MAX ? map_get(&unit->abbrev_offsets, code) : MAP_ABSENT;
	if (code && at == MAP_ABSENT)
		return damage("an entry without an abbreviation");
	size_t specs = 0;
	if (code) {
		struct cursor abbrev = debug_file_cursor(unit->unit.file, SECTION_ABBREV, at);
		ret->tag = cursor_uleb(&abbrev);
		ret->has_children = cursor_u8(&abbrev);
		for (struct attribute_spec spec; next_spec(&abbrev, &spec); specs++) {
			struct attribute_value value = read_value(&c, &unit->root_abbrevs.forms, spec);
			for (size_t i = 0; i < ATTRIBUTE_COUNT; i++)
				if (attribute_codes[i] == spec.name)
					ret->attributes[i] = value;
		}
	}
	if (cursor_failed(&c))
		return damage("an entry that is cut, or of an unknown form");
	ret->end = cursor_offset(&c);
	return spend(unit, ret->end - offset + specs);
}

struct symv_error *entry_follow(struct entry_units *units, const struct entry *entry, enum attribute attribute,
				struct entry *ret)
{
	struct entry_unit *unit = entry->unit;
	struct value reference = entry->attributes[attribute].value;
	*ret = (struct entry){ 0 };
	if (reference.kind == VALUE_UNIT_REFERENCE)
		return entry_read(unit, reference.number, ret);
	struct debug_file *file = reference.kind == VALUE_FILE_REFERENCE && !unit->skeleton ? unit->unit.file : NULL;
	if (reference.kind == VALUE_SUPPLEMENT_REFERENCE)
		TRY(find_supplement(units->dwarf, &file));
	if (!file)
		return NULL;
	TRY(debug_file_list_units(file));
	size_t before = count_at_most(file->unit_offsets.items, file->unit_offsets.count, reference.number);
	if (!before)
		return damage("a reference outside every unit");
	TRY(open_unit(units, file, file->unit_offsets.items[before - 1], &unit));
	return entry_read(unit, reference.number - unit->unit.header.offset, ret);
}

struct symv_error *entry_with(struct entry_units *units, const struct entry *entry, enum attribute attribute,
			      struct entry *ret)
{
	*ret = *entry;
	for (size_t length = 0; ret->unit && !entry_has(ret, attribute); length++) {
		if (length == REFERENCE_CHAIN_LIMIT)
			return damage("a chain of more than %d references", REFERENCE_CHAIN_LIMIT);
		TRY(entry_follow(units, ret,
				 entry_has(ret, ATTRIBUTE_ORIGIN) ? ATTRIBUTE_ORIGIN : ATTRIBUTE_SPECIFICATION, ret));
	}
	return NULL;
}

struct symv_error *entry_file(const struct entry *entry, const char **ret)
{
	uint64_t number;
	*ret = NULL;
	if (!entry_number(entry, ATTRIBUTE_DECL_FILE, &number))
		return NULL;
	struct entry_unit *unit = entry->unit->skeleton ?: entry->unit;
	/* A supplement's line tables are not read. */
	if (unit->unit.file != unit->unit.dwarf->file)
		return NULL;
	if (!unit->has_lines)
		TRY(line_header_read(&unit->lines, &unit->unit));
	unit->has_lines = true;
	return line_header_path(&unit->lines, number, ret);
}
