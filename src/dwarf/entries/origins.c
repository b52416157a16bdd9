#include "dwarf/entries/origins.h"

#include "dwarf/files/links.h"

enum {
	REFERENCE_CHAIN_LIMIT = 16,
	LONG_ENTRY_SIZE = 4096,
};

void origins_release(struct origins *origins)
{
	for (size_t i = 0; i < origins->units.count; i++)
		free(origins->units.items[i]);
	for (size_t i = 0; i < origins->tables.count; i++) {
		abbrev_table_release(origins->tables.items[i]);
		free(origins->tables.items[i]);
	}
	free(origins->units.items);
	free(origins->tables.items);
	map_release(&origins->unit_numbers);
	map_release(&origins->table_numbers);
	intern_release(&origins->names);
}

/* dwz makes thousands of small units that share a few tables. */
static struct symv_error *table_for(struct origins *origins, const struct debug_file *file,
				    const struct unit_header *header, struct abbrev_table **ret)
{
	struct encoding encoding = header->encoding;
	uint64_t source = (uintptr_t)debug_file_cursor(file, SECTION_ABBREV, header->abbrev_offset).next;
	uint64_t key = source << 8 | (uint64_t)(encoding.version << 5 | encoding.address_size << 1) |
		       (encoding.offset_size == 8);
	uint64_t number = map_get(&origins->table_numbers, key);
	if (number == MAP_ABSENT) {
		auto_free struct abbrev_table *table = calloc(1, sizeof(*table));
		number = origins->tables.count;
		if (!table || !array_reserve(&origins->tables, number + 1) ||
		    !map_put(&origins->table_numbers, key, number))
			return error_no_memory();
		origins->tables.items[origins->tables.count++] = take_ptr(table);
	}
	*ret = origins->tables.items[number];
	return NULL;
}

static struct symv_error *unit_holding(struct origins *origins, struct dwarf *dwarf, struct debug_file *file,
				       uint64_t offset, const struct unit **ret)
{
	TRY(debug_file_list_units(file));
	size_t before = count_at_most(file->unit_offsets.items, file->unit_offsets.count, offset);
	if (!before)
		return damage("a reference outside every unit");
	uint64_t start = file->unit_offsets.items[before - 1];
	uint64_t key = (uintptr_t)(file->sections[SECTION_INFO].data + start);
	uint64_t number = map_get(&origins->unit_numbers, key);
	if (number == MAP_ABSENT) {
		auto_free struct unit *unit = malloc(sizeof(*unit));
		if (!unit)
			return error_no_memory();
		struct abbrev_table *table = NULL;
		TRY(unit_read_header(file, start, &unit->header));
		TRY(table_for(origins, file, &unit->header, &table));
		TRY(unit_open(dwarf, file, start, UNIT_ALL_ENTRIES, table, unit));
		number = origins->units.count;
		if (!array_reserve(&origins->units, number + 1) || !map_put(&origins->unit_numbers, key, number))
			return error_no_memory();
		origins->units.items[origins->units.count++] = take_ptr(unit);
	}
	*ret = origins->units.items[number];
	return NULL;
}

/* An entry, by its offset in its unit. */
struct target {
	const struct unit *unit; /* NULL if the entry is out of reach */
	uint64_t offset;
};

static struct debug_file *whole_file_of(const struct unit *unit)
{
	return unit->file->whole ?: unit->file;
}

static enum slot link_of(const struct die *die)
{
	return die_has(die, SLOT_ORIGIN) ? SLOT_ORIGIN : SLOT_SPECIFICATION;
}

/* Where the entry's declaration or abstract origin is. */
static struct symv_error *follow(struct origins *origins, const struct unit *unit, const struct die *die,
				 struct target *ret)
{
	*ret = (struct target){ 0 };
	enum slot slot = link_of(die);
	if (!die_has(die, slot))
		return NULL;
	struct value reference = die->values[slot];
	struct debug_file *file = reference.kind == VALUE_FILE_REFERENCE ? whole_file_of(unit) : NULL;
	if (reference.kind == VALUE_SUPPLEMENT_REFERENCE)
		TRY(find_supplement(unit->dwarf, &file));
	if (file) {
		TRY(unit_holding(origins, unit->dwarf, file, reference.number, &ret->unit));
		ret->offset = reference.number - ret->unit->header.offset;
	} else if (reference.kind == VALUE_UNIT_REFERENCE) {
		*ret = (struct target){ unit, reference.number };
	}
	if (ret->unit && (ret->offset < ret->unit->header.root_offset || ret->offset >= ret->unit->header.bytes.size))
		return damage("a reference outside its unit");
	return NULL;
}

static struct symv_error *read_own_name(struct origins *origins, const struct unit *unit, const struct die *die,
					struct function_name *ret)
{
	ret->line = (uint32_t)die_number(die, SLOT_DECL_LINE);
	ret->is_linkage_name = die_has(die, SLOT_LINKAGE_NAME);
	enum slot slot = ret->is_linkage_name ? SLOT_LINKAGE_NAME : SLOT_NAME;
	TRY(die_string(unit, die, slot, &ret->name));
	if (!unit->file->whole || !ret->name || die->values[slot].kind != VALUE_INLINE_STRING)
		return NULL;
	uint32_t number = intern(&origins->names, span_of_string(ret->name));
	if (number == INTERN_NONE)
		return error_no_memory();
	ret->name = intern_string(&origins->names, number);
	return NULL;
}

/* The nearest linkage name wins, else the nearest name. */
static void inherit(struct function_name *function, const struct function_name *origin)
{
	if (!function->is_linkage_name && (origin->is_linkage_name || !function->name)) {
		function->name = origin->name;
		function->is_linkage_name = origin->is_linkage_name;
	}
	if (!function->line)
		function->line = origin->line;
}

static bool is_complete(const struct function_name *function)
{
	return function->is_linkage_name && function->line;
}

/* Any number of references can lead to one entry, so a long one counts against the allowance each time. */
static struct symv_error *read_target(struct target target, struct die *ret)
{
	struct cursor c = unit_cursor(target.unit, target.offset);
	const uint8_t *start = c.next;
	if (!die_read(&c, target.unit->abbrevs, ret))
		return damage("a reference to no entry");
	if (c.next - start <= LONG_ENTRY_SIZE)
		return NULL;
	struct dwarf *dwarf = target.unit->dwarf;
	dwarf->allowance -= c.next - start;
	return dwarf->allowance < 0 ? damage("more shared entries than the file's size accounts for") : NULL;
}

static struct symv_error *read_chain(struct origins *origins, struct target target, struct function_name *ret)
{
	*ret = (struct function_name){ 0 };
	for (size_t length = 0; target.unit; length++) {
		if (length == REFERENCE_CHAIN_LIMIT)
			return damage("a chain of more than %d references", REFERENCE_CHAIN_LIMIT);
		struct die die;
		TRY(read_target(target, &die));
		struct function_name own;
		TRY(read_own_name(origins, target.unit, &die, &own));
		inherit(ret, &own);
		if (is_complete(ret))
			break;
		TRY(follow(origins, target.unit, &die, &target));
	}
	return NULL;
}

struct symv_error *origins_name(struct origins *origins, const struct unit *unit, const struct die *die,
				struct function_name *ret)
{
	TRY(read_own_name(origins, unit, die, ret));
	struct target target = { 0 };
	if (!is_complete(ret))
		TRY(follow(origins, unit, die, &target));
	if (!target.unit)
		return NULL;
	const struct debug_file *file = whole_file_of(target.unit);
	uint64_t entry = target.unit->header.offset + target.offset;
	struct origin_memo *memo = &origins->memos[hash_pair(entry, 0) % ORIGIN_MEMO_SIZE];
	if (memo->entry != entry || memo->file != file) {
		memo->file = NULL;
		TRY(read_chain(origins, target, &memo->function));
		memo->file = file;
		memo->entry = entry;
	}
	inherit(ret, &memo->function);
	return NULL;
}

struct symv_error *origins_file(const struct unit *unit, const struct die *die, uint32_t *ret)
{
	*ret = UNKNOWN_FILE;
	struct die origin;
	for (size_t length = 0; !die_has(die, SLOT_DECL_FILE); length++, die = &origin) {
		enum slot slot = link_of(die);
		if (length == REFERENCE_CHAIN_LIMIT || !die_has(die, slot) ||
		    die->values[slot].kind != VALUE_UNIT_REFERENCE)
			return NULL;
		TRY(read_target((struct target){ unit, die->values[slot].number }, &origin));
	}
	*ret = (uint32_t)die_number(die, SLOT_DECL_FILE);
	return NULL;
}
