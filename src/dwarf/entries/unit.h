/*
 * One unit: its header and root entry, and the values that need its tables.
 *
 * scopes.c walks a unit's entries. It decodes them with abbrev.c and form.c, and takes their addresses from ranges.c
 * and their names from origins.c.
 */
#pragma once

#include "dwarf/constants.h"
#include "dwarf/entries/abbrev.h"
#include "dwarf/reader.h"

struct unit_header {
	struct span bytes; /* of the whole unit, from which references count */
	uint64_t offset;
	uint64_t abbrev_offset;
	uint64_t split_id;
	size_t root_offset;
	struct encoding encoding;
	uint8_t type;
};

struct unit {
	struct dwarf *dwarf;
	struct debug_file *file;
	struct unit_header header;
	const struct abbrev_table *abbrevs;
	struct die root;
	size_t children_offset;
	uint64_t base_address;
	uint64_t string_base;
	uint64_t address_base;
	uint64_t range_base;
};

enum unit_depth {
	UNIT_ROOT_ONLY,
	UNIT_ALL_ENTRIES,
};

must_check struct symv_error *unit_read_header(const struct debug_file *file, uint64_t offset, struct unit_header *ret);
/* Reads the unit's abbreviations into `abbrevs`, which must stay unchanged while the unit is in use. */
must_check struct symv_error *unit_open(struct dwarf *dwarf, struct debug_file *file, uint64_t offset,
					enum unit_depth depth, struct abbrev_table *abbrevs, struct unit *ret);
/* A split unit has no bases of its own. */
void unit_inherit(struct unit *split, const struct unit *skeleton);

static inline bool unit_holds_types(const struct unit_header *header)
{
	return header->type == DW_UT_type || header->type == DW_UT_split_type;
}

static inline uint64_t unit_split_id(const struct unit *unit)
{
	return unit->header.encoding.version >= 5 ? unit->header.split_id : die_number(&unit->root, SLOT_SPLIT_ID);
}

static inline struct cursor unit_cursor(const struct unit *unit, uint64_t offset)
{
	struct cursor c = elf_cursor(unit->file->elf, unit->header.bytes);
	cursor_skip(&c, offset);
	return c;
}

/* Gives NULL for a string in a supplement that is missing. */
must_check struct symv_error *unit_string(const struct unit *unit, struct value value, const char **ret);
/* Gives NULL if the entry lacks the attribute. */
must_check struct symv_error *die_string(const struct unit *unit, const struct die *die, enum slot slot,
					 const char **ret);
/* False if the value is no address, or its index is outside .debug_addr. */
bool unit_address(const struct unit *unit, struct value value, uint64_t *ret);

/*
 * Appends the entry's ranges, as `value`, without those that are empty or discarded. Each item of a list takes one from
 * `budget`, since any number of entries can share one long list.
 */
must_check struct symv_error *die_ranges(const struct unit *unit, const struct die *die, uint32_t value,
					 uint64_t *budget, interval_array *ret);
