#include "dwarf/entries/unit.h"

#include "dwarf/files/links.h"

enum {
	OLDEST_VERSION = 2,
	NEWEST_VERSION = 5,
};

struct symv_error *unit_read_header(const struct debug_file *file, uint64_t offset, struct unit_header *ret)
{
	*ret = (struct unit_header){ .offset = offset, .type = DW_UT_compile };
	struct encoding *encoding = &ret->encoding;
	struct cursor outer = debug_file_cursor(file, SECTION_INFO, offset - file->info_offset);
	const uint8_t *start = outer.next;
	struct cursor c = cursor_split(&outer, read_initial_length(&outer, &encoding->offset_size));
	uint16_t version = cursor_u16(&c);
	if (cursor_failed(&c))
		return damage("a unit runs past the end of its section");
	if (version < OLDEST_VERSION || version > NEWEST_VERSION)
		return damage("unknown DWARF version %u", version);
	encoding->version = (uint8_t)version;
	if (version >= 5) {
		ret->type = cursor_u8(&c);
		encoding->address_size = cursor_u8(&c);
	}
	ret->abbrev_offset = cursor_uint(&c, encoding->offset_size);
	if (version < 5)
		encoding->address_size = cursor_u8(&c);
	if (ret->type == DW_UT_skeleton || ret->type == DW_UT_split_compile)
		ret->split_id = cursor_u64(&c);
	else if (unit_holds_types(ret))
		cursor_skip(&c, sizeof(uint64_t) + encoding->offset_size);
	if (cursor_failed(&c) || encoding->address_size == 0 || encoding->address_size > sizeof(uint64_t))
		return damage("a bad unit header");
	ret->bytes = span_of(start, (size_t)(c.end - start));
	ret->root_offset = (size_t)(c.next - start);
	return NULL;
}

static struct symv_error *read_abbrevs(const struct unit *unit, enum unit_depth depth, struct abbrev_table *abbrevs)
{
	if (unit->dwarf->allowance < 0)
		return damage("more shared tables than the file's size accounts for");
	struct cursor root = unit_cursor(unit, unit->header.root_offset);
	struct cursor c = debug_file_cursor(unit->file, SECTION_ABBREV, unit->header.abbrev_offset);
	size_t start = cursor_offset(&c);
	struct symv_error *err =
		abbrev_table_read(abbrevs, &c, unit->header.encoding, depth == UNIT_ROOT_ONLY ? cursor_uleb(&root) : 0);
	unit->dwarf->allowance -= (int64_t)(cursor_offset(&c) - start);
	return err;
}

struct symv_error *unit_open(struct dwarf *dwarf, struct debug_file *file, uint64_t offset, enum unit_depth depth,
			     struct abbrev_table *abbrevs, struct unit *ret)
{
	*ret = (struct unit){ .dwarf = dwarf, .file = file, .abbrevs = abbrevs };
	TRY(unit_read_header(file, offset, &ret->header));
	TRY(read_abbrevs(ret, depth, abbrevs));
	struct cursor c = unit_cursor(ret, ret->header.root_offset);
	if (!die_read(&c, abbrevs, &ret->root))
		return damage("a first entry that is cut, or of an unknown form");
	ret->children_offset = cursor_offset(&c);
	ret->string_base = die_number(&ret->root, SLOT_STRING_BASE);
	ret->address_base = die_number(&ret->root, SLOT_ADDRESS_BASE);
	ret->range_base = die_number(&ret->root, SLOT_RANGE_LIST_BASE);
	if (ret->header.type == DW_UT_split_compile) {
		/* Its tables start their sections, and have headers: a length, then 4 and 8 more bytes. */
		size_t length_size = ret->header.encoding.offset_size == 8 ? 12 : 4;
		ret->string_base = length_size + 4;
		ret->range_base = length_size + 8;
	}
	if (die_has(&ret->root, SLOT_LOW_PC) && !unit_address(ret, ret->root.values[SLOT_LOW_PC], &ret->base_address))
		return damage("a bad base address");
	return NULL;
}

void unit_inherit(struct unit *split, const struct unit *skeleton)
{
	split->base_address = skeleton->base_address;
	split->address_base = skeleton->address_base;
	if (split->header.encoding.version < 5)
		split->range_base = die_number(&skeleton->root, SLOT_SPLIT_RANGE_BASE);
}

static const char *indexed_string(const struct unit *unit, uint64_t index)
{
	uint8_t size = unit->header.encoding.offset_size;
	struct cursor c = debug_file_cursor(unit->file, SECTION_STR_OFFSETS, unit->string_base);
	cursor_skip(&c, MIN(index, UINT32_MAX) * size);
	uint64_t offset = cursor_uint(&c, size);
	return cursor_failed(&c) ? NULL : span_string_at(unit->file->sections[SECTION_STR], offset);
}

struct symv_error *unit_string(const struct unit *unit, struct value value, const char **ret)
{
	struct debug_file *file = unit->file;
	*ret = NULL;
	if (value.kind == VALUE_SUPPLEMENT_STRING_OFFSET) {
		TRY(find_supplement(unit->dwarf, &file));
		if (!file)
			return NULL;
	}
	if (value.kind == VALUE_STRING_OFFSET || value.kind == VALUE_SUPPLEMENT_STRING_OFFSET)
		*ret = span_string_at(file->sections[SECTION_STR], value.number);
	else if (value.kind == VALUE_LINE_STRING_OFFSET)
		*ret = span_string_at(file->sections[SECTION_LINE_STR], value.number);
	else if (value.kind == VALUE_STRING_INDEX)
		*ret = indexed_string(unit, value.number);
	else if (value.kind == VALUE_INLINE_STRING)
		*ret = value.string;
	return *ret ? NULL : damage("a string outside its table");
}

struct symv_error *die_string(const struct unit *unit, const struct die *die, enum slot slot, const char **ret)
{
	*ret = NULL;
	return die_has(die, slot) ? unit_string(unit, die->values[slot], ret) : NULL;
}

static bool indexed_address(const struct unit *unit, uint64_t index, uint64_t *ret)
{
	uint8_t size = unit->header.encoding.address_size;
	struct cursor c = debug_file_cursor(unit->dwarf->file, SECTION_ADDR, unit->address_base);
	cursor_skip(&c, MIN(index, UINT32_MAX) * size);
	*ret = cursor_uint(&c, size);
	return !cursor_failed(&c);
}

bool unit_address(const struct unit *unit, struct value value, uint64_t *ret)
{
	*ret = value.number;
	if (value.kind == VALUE_ADDRESS_INDEX)
		return indexed_address(unit, value.number, ret);
	if (value.kind != VALUE_ADDRESS_INDEX_AND_OFFSET)
		return value.kind == VALUE_ADDRESS;
	if (!indexed_address(unit, value.number >> 32, ret))
		return false;
	/* An offset from a discarded base could land in live code. */
	if (is_code(unit->dwarf, *ret))
		*ret += (uint32_t)value.number;
	return true;
}
