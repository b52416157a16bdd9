/* Attribute forms, reduced to two things: how a value is stored, and what it means. */
#pragma once

#include "base/cursor.h"

struct encoding {
	uint8_t version;
	uint8_t address_size;
	uint8_t offset_size;
};

enum value_kind {
	VALUE_OTHER,
	VALUE_NUMBER,
	VALUE_ADDRESS,
	VALUE_ADDRESS_INDEX,
	VALUE_ADDRESS_INDEX_AND_OFFSET, /* the index is the number's upper half */
	VALUE_RANGE_LIST_INDEX,
	VALUE_INLINE_STRING,
	VALUE_STRING_OFFSET,
	VALUE_STRING_INDEX,
	VALUE_LINE_STRING_OFFSET,
	VALUE_SUPPLEMENT_STRING_OFFSET,
	VALUE_UNIT_REFERENCE,
	VALUE_FILE_REFERENCE,
	VALUE_SUPPLEMENT_REFERENCE,
};

/* Up to STORED_LARGEST_FIXED, the number is the size in bytes. */
enum storage {
	STORED_LARGEST_FIXED = 16,
	STORED_ULEB,
	STORED_SLEB,
	STORED_STRING,
	STORED_BLOCK,
	STORED_BLOCK1,
	STORED_BLOCK2,
	STORED_BLOCK4,
	STORED_INDEX_AND_OFFSET,
	STORED_INDIRECTLY,
	STORED_UNKNOWN,
};

struct form {
	uint8_t kind;    /* enum value_kind */
	uint8_t storage; /* enum storage */
};

struct value {
	union {
		uint64_t number;
		const char *string;
	};
	enum value_kind kind;
};

enum {
	STANDARD_FORM_COUNT = 0x2d
};

/* The forms under one encoding. */
struct form_table {
	struct encoding encoding;
	struct form forms[STANDARD_FORM_COUNT];
};

void form_table_init(struct form_table *table, struct encoding encoding);
struct form form_of_extension(const struct form_table *table, uint64_t code);

static inline struct form form_of(const struct form_table *table, uint64_t code)
{
	return likely(code < STANDARD_FORM_COUNT) ? table->forms[code] : form_of_extension(table, code);
}

struct value form_read_rare(struct cursor *c, const struct form_table *table, struct form form);

/* Fails the cursor on an unknown form. */
static inline struct value form_read(struct cursor *c, const struct form_table *table, struct form form)
{
	struct value value = { .kind = form.kind };
	if (form.storage == 4)
		value.number = cursor_u32(c);
	else if (form.storage == 1)
		value.number = cursor_u8(c);
	else if (form.storage == 8)
		value.number = cursor_u64(c);
	else if (form.storage == 2)
		value.number = cursor_u16(c);
	else if (form.storage == STORED_BLOCK)
		cursor_skip(c, cursor_uleb(c));
	else if (form.storage == STORED_ULEB)
		value.number = cursor_uleb(c);
	else
		return form_read_rare(c, table, form);
	return value;
}

/* The length that starts a unit or a table, which also tells 32-bit from 64-bit DWARF. */
static inline uint64_t read_initial_length(struct cursor *c, uint8_t *ret_offset_size)
{
	uint32_t length = cursor_u32(c);
	*ret_offset_size = length == UINT32_MAX ? 8 : 4;
	return length == UINT32_MAX ? cursor_u64(c) : length;
}
