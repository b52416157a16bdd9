/*
 * Abbreviations, compiled for address lookups: each becomes a few steps that read the attributes that matter and jump
 * over the runs of fixed-size ones between them.
 */
#pragma once

#include "base/containers/array.h"
#include "base/error.h"
#include "dwarf/entries/form.h"

/* The attributes that are kept. */
enum slot {
	SLOT_SIBLING,
	SLOT_LOW_PC,
	SLOT_HIGH_PC,
	SLOT_RANGES,
	SLOT_NAME,
	SLOT_LINKAGE_NAME,
	SLOT_ORIGIN,
	SLOT_SPECIFICATION,
	SLOT_DECL_FILE,
	SLOT_DECL_LINE,
	SLOT_CALL_FILE,
	SLOT_CALL_LINE,
	SLOT_CALL_COLUMN,
	SLOT_DISCRIMINATOR,
	SLOT_LANGUAGE,
	SLOT_LINE_TABLE,
	SLOT_DIRECTORY,
	SLOT_STRING_BASE,
	SLOT_ADDRESS_BASE,
	SLOT_RANGE_LIST_BASE,
	SLOT_SPLIT_RANGE_BASE,
	SLOT_SPLIT_NAME,
	SLOT_SPLIT_ID,
	SLOT_IGNORED,
	SLOT_COUNT,
};

/* What an entry is to a walk. The order matters: a walk passes over every role up to one of its choice. */
enum role {
	ROLE_PLAIN,    /* its children, if any, come next */
	ROLE_CODELESS, /* has a sibling link, and no code below it */
	ROLE_TYPE,     /* has a sibling link, and rarely a method's code below it */
	ROLE_ABSTRACT, /* a function without code, with a sibling link; local functions may be below it */
	ROLE_FUNCTION,
	ROLE_INLINE,
};

struct step {
	uint32_t gap;      /* bytes to skip first */
	uint32_t constant; /* the value, when the form stores none */
	struct form form;
	uint8_t slot;
};

struct abbrev {
	uint64_t code;
	uint32_t first_step;
	uint32_t step_count;
	uint32_t tail;  /* bytes after the last step */
	uint32_t slots; /* a bit for each one that the steps fill */
	uint8_t role;
	bool has_children;
	bool is_call_site; /* its low PC is the return address, and its origin the callee */
};

/* How to pass over an entry of fixed size without reading it. */
struct stride {
	uint8_t size; /* with the code */
	int8_t depth_change;
	bool jumps;   /* its last four bytes are the link to its sibling */
	uint8_t role; /* above every role if there is no such shortcut */
};

/* All zeros is an empty table. */
struct abbrev_table {
	ARRAY(struct abbrev) abbrevs; /* by ascending code */
	ARRAY(struct step) steps;
	struct form_table forms;
	const uint8_t *source;      /* NULL unless the table is whole */
	bool links_units;           /* it has partial units, or references from one unit to another */
	struct stride strides[256]; /* by the entry's first byte */
};

void abbrev_table_release(struct abbrev_table *table);
/* Reuses the table's memory, and reads nothing if it already holds these bytes. Stops after `last_code`, unless zero.
 */
must_check struct symv_error *abbrev_table_read(struct abbrev_table *table, struct cursor *c, struct encoding encoding,
						uint64_t last_code);
const struct abbrev *abbrev_search(const struct abbrev_table *table, uint64_t code);

/* NULL if there is none. */
static inline const struct abbrev *abbrev_find(const struct abbrev_table *table, uint64_t code)
{
	if (likely(code - 1 < table->abbrevs.count && table->abbrevs.items[code - 1].code == code))
		return &table->abbrevs.items[code - 1];
	return abbrev_search(table, code);
}

/* A debugging information entry. */
struct die {
	uint32_t slots;
	struct value values[SLOT_COUNT];
};

static inline bool die_has(const struct die *die, enum slot slot)
{
	return die->slots >> slot & 1;
}

/* Zero if absent. */
static inline uint64_t die_number(const struct die *die, enum slot slot)
{
	return die_has(die, slot) && die->values[slot].kind == VALUE_NUMBER ? die->values[slot].number : 0;
}

/* Reads the attributes that follow an entry's code. */
static inline void die_read_attributes(struct cursor *c, const struct abbrev_table *table, const struct abbrev *abbrev,
				       struct die *ret)
{
	ret->slots = abbrev->slots;
	for (uint32_t i = 0; i < abbrev->step_count; i++) {
		const struct step *step = &table->steps.items[abbrev->first_step + i];
		cursor_skip(c, step->gap);
		if (step->form.storage)
			ret->values[step->slot] = form_read(c, &table->forms, step->form);
		else
			ret->values[step->slot] = (struct value){ .number = step->constant, .kind = step->form.kind };
	}
	cursor_skip(c, abbrev->tail);
}

/* Reads the code and the attributes. False for damage, or a null entry. */
bool die_read(struct cursor *c, const struct abbrev_table *table, struct die *ret);
