/*
 * Entries with their tags and the attributes of variables and types. The tables that entries/abbrev.c compiles for
 * naming addresses leave these out, so each entry is read from its abbreviation as it stands in the file.
 */
#pragma once

#include "dwarf/lines/header.h"

enum attribute {
	ATTRIBUTE_NAME,
	ATTRIBUTE_LOW_PC,
	ATTRIBUTE_HIGH_PC,
	ATTRIBUTE_RANGES,
	ATTRIBUTE_ORIGIN,
	ATTRIBUTE_SPECIFICATION,
	ATTRIBUTE_DECL_FILE,
	ATTRIBUTE_DECL_LINE,
	ATTRIBUTE_LOCATION,
	ATTRIBUTE_FRAME_BASE,
	ATTRIBUTE_TAG_OFFSET,
	ATTRIBUTE_TYPE,
	ATTRIBUTE_BYTE_SIZE,
	ATTRIBUTE_COUNT_OF_ITEMS,
	ATTRIBUTE_LOWER_BOUND,
	ATTRIBUTE_UPPER_BOUND,
	ATTRIBUTE_LOCATION_LIST_BASE,
	ATTRIBUTE_COUNT,
};

struct attribute_value {
	uint16_t form; /* zero if the entry lacks the attribute */
	struct value value;
	struct span block;
};

struct entry_unit {
	struct unit unit;
	struct abbrev_table root_abbrevs;
	struct map abbrev_offsets;   /* by code */
	struct entry_unit *skeleton; /* of a split unit */
	struct linked_file split_file;
	struct line_header lines;
	bool has_lines;
};

struct entry {
	struct entry_unit *unit; /* NULL where a reference leads nowhere */
	uint64_t offset;         /* in the unit, as is the next */
	uint64_t end;
	uint64_t tag; /* zero ends a list of children */
	bool has_children;
	struct attribute_value attributes[ATTRIBUTE_COUNT];
};

/* The units that one question has needed. Set `dwarf`, and zero the rest. */
struct entry_units {
	struct dwarf *dwarf;
	struct map numbers; /* by where their bytes are */
	ARRAY(struct entry_unit *) units;
};

void entry_units_release(struct entry_units *units);
/* The unit at an offset of the main file or, if that is a skeleton, its split unit. */
must_check struct symv_error *entry_units_open(struct entry_units *units, uint64_t offset, struct entry_unit **ret);

must_check struct symv_error *entry_read(struct entry_unit *unit, uint64_t offset, struct entry *ret);
/* `ret` may be `entry`. */
must_check struct symv_error *entry_follow(struct entry_units *units, const struct entry *entry,
					   enum attribute attribute, struct entry *ret);
/* The entry itself or the nearest of its origins and declarations that has the attribute; else one without a unit. */
must_check struct symv_error *entry_with(struct entry_units *units, const struct entry *entry, enum attribute attribute,
					 struct entry *ret);
/* Of ATTRIBUTE_DECL_FILE. It lives as long as the units, and is NULL if unknown. */
must_check struct symv_error *entry_file(const struct entry *entry, const char **ret);

static inline bool entry_has(const struct entry *entry, enum attribute attribute)
{
	return entry->attributes[attribute].form;
}

/* False if it is absent, or no constant. */
static inline bool entry_number(const struct entry *entry, enum attribute attribute, uint64_t *ret)
{
	if (!entry_has(entry, attribute) || entry->attributes[attribute].value.kind != VALUE_NUMBER)
		return false;
	*ret = entry->attributes[attribute].value.number;
	return true;
}

/* type_size.c. False in `ret_known` for a type without a fixed size. */
must_check struct symv_error *type_size(struct entry_units *units, const struct entry *type, uint64_t *ret,
					bool *ret_known);

/* locations.c. Whether the variable is ever at a fixed distance from the frame base, which `function` defines. */
must_check struct symv_error *location_in_frame(const struct entry *variable, const struct entry *function,
						int64_t *ret, bool *ret_found);
bool location_is_address(const struct entry *variable, uint64_t *ret);
