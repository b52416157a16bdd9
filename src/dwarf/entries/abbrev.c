#include "dwarf/entries/abbrev.h"

#include "dwarf/constants.h"
#include "dwarf/damage.h"

enum {
	NO_STRIDE = UINT8_MAX,
	ONE_BYTE_CODES = 0x80,
	/* Attributes can take no room in an entry, so without a limit few bytes could cost much time. */
	ATTRIBUTE_LIMIT = 256,
	ABBREV_LIMIT = 1 << 20,
};

void abbrev_table_release(struct abbrev_table *table)
{
	free(table->abbrevs.items);
	free(table->steps.items);
}

static enum slot slot_of(uint64_t attribute)
{
	switch (attribute) {
	case DW_AT_low_pc:
	case DW_AT_call_return_pc:
		return SLOT_LOW_PC;
	case DW_AT_high_pc:
		return SLOT_HIGH_PC;
	case DW_AT_ranges:
		return SLOT_RANGES;
	case DW_AT_name:
		return SLOT_NAME;
	case DW_AT_linkage_name:
	case DW_AT_MIPS_linkage_name:
		return SLOT_LINKAGE_NAME;
	case DW_AT_abstract_origin:
	case DW_AT_call_origin:
		return SLOT_ORIGIN;
	case DW_AT_specification:
		return SLOT_SPECIFICATION;
	case DW_AT_decl_file:
		return SLOT_DECL_FILE;
	case DW_AT_decl_line:
		return SLOT_DECL_LINE;
	case DW_AT_call_file:
		return SLOT_CALL_FILE;
	case DW_AT_call_line:
		return SLOT_CALL_LINE;
	case DW_AT_call_column:
		return SLOT_CALL_COLUMN;
	case DW_AT_GNU_discriminator:
		return SLOT_DISCRIMINATOR;
	case DW_AT_language:
		return SLOT_LANGUAGE;
	case DW_AT_stmt_list:
		return SLOT_LINE_TABLE;
	case DW_AT_comp_dir:
		return SLOT_DIRECTORY;
	case DW_AT_str_offsets_base:
		return SLOT_STRING_BASE;
	case DW_AT_addr_base:
	case DW_AT_GNU_addr_base:
		return SLOT_ADDRESS_BASE;
	case DW_AT_rnglists_base:
		return SLOT_RANGE_LIST_BASE;
	case DW_AT_GNU_ranges_base:
		return SLOT_SPLIT_RANGE_BASE;
	case DW_AT_dwo_name:
	case DW_AT_GNU_dwo_name:
		return SLOT_SPLIT_NAME;
	case DW_AT_GNU_dwo_id:
		return SLOT_SPLIT_ID;
	default:
		return SLOT_IGNORED;
	}
}

static bool tag_is_read(uint64_t tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine || tag == DW_TAG_compile_unit ||
	       tag == DW_TAG_partial_unit || tag == DW_TAG_skeleton_unit;
}

static enum role role_of(uint64_t tag, const struct abbrev *abbrev)
{
	bool has_code = abbrev->slots & (1U << SLOT_LOW_PC | 1U << SLOT_RANGES);
	if (tag == DW_TAG_inlined_subroutine)
		return ROLE_INLINE;
	if (tag == DW_TAG_subprogram && has_code)
		return ROLE_FUNCTION;
	if (!abbrev->has_children || !(abbrev->slots & 1U << SLOT_SIBLING))
		return ROLE_PLAIN;
	switch (tag) {
	case DW_TAG_subprogram:
		return ROLE_ABSTRACT;
	case DW_TAG_class_type:
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		return ROLE_TYPE;
	case DW_TAG_array_type:
	case DW_TAG_enumeration_type:
	case DW_TAG_subroutine_type:
	case DW_TAG_call_site:
	case DW_TAG_GNU_call_site:
	case DW_TAG_GNU_template_parameter_pack:
	case DW_TAG_GNU_formal_parameter_pack:
		return ROLE_CODELESS;
	default:
		return ROLE_PLAIN;
	}
}

/* `size` is that of the whole entry, or SIZE_MAX if it varies. */
static void add_stride(struct abbrev_table *table, const struct abbrev *abbrev, size_t size, bool ends_in_sibling)
{
	bool jumps = abbrev->role != ROLE_PLAIN;
	if (abbrev->code >= ONE_BYTE_CODES || size > UINT8_MAX || (jumps && !ends_in_sibling))
		return;
	table->strides[abbrev->code] = (struct stride){
		.size = (uint8_t)size,
		.depth_change = (int8_t)(abbrev->has_children && !jumps),
		.jumps = jumps,
		.role = abbrev->role,
	};
}

/* The table must have room for the abbreviation and its steps. */
static void compile(struct abbrev_table *table, struct cursor *c, uint64_t code)
{
	uint64_t tag = cursor_uleb(c);
	struct abbrev abbrev = { code, (uint32_t)table->steps.count, .has_children = cursor_u8(c) != 0 };
	struct step *steps = table->steps.items + table->steps.count;
	abbrev.is_call_site = tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site;
	bool is_read = tag_is_read(tag) || abbrev.is_call_site;
	bool ends_in_sibling = false;
	bool varies = false;
	size_t size = 1;
	for (size_t count = 0;; count++) {
		uint64_t attribute = cursor_uleb(c);
		uint64_t form_code = cursor_uleb(c);
		if (!attribute && !form_code)
			break;
		if (count == ATTRIBUTE_LIMIT) {
			cursor_fail(c);
			break;
		}
		uint32_t constant = form_code == DW_FORM_implicit_const ? (uint32_t)cursor_sleb(c) : 0;
		struct form form = form_of(&table->forms, form_code);
		table->links_units |= form.kind == VALUE_FILE_REFERENCE || tag == DW_TAG_partial_unit;
		enum slot slot = attribute == DW_AT_sibling ? SLOT_SIBLING
				 : is_read                  ? slot_of(attribute)
							    : SLOT_IGNORED;
		if (slot == SLOT_SIBLING && form.kind != VALUE_UNIT_REFERENCE)
			slot = SLOT_IGNORED;
		ends_in_sibling = slot == SLOT_SIBLING && form.storage == sizeof(uint32_t) && !c->swap;
		varies |= form.storage > STORED_LARGEST_FIXED;
		size += form.storage;
		if (slot == SLOT_IGNORED && form.storage <= STORED_LARGEST_FIXED) {
			abbrev.tail += form.storage;
			continue;
		}
		steps[abbrev.step_count++] = (struct step){ abbrev.tail, constant, form, (uint8_t)slot };
		abbrev.slots |= 1U << slot;
		abbrev.tail = 0;
	}
	abbrev.role = (uint8_t)role_of(tag, &abbrev);
	add_stride(table, &abbrev, varies ? SIZE_MAX : size, ends_in_sibling);
	table->steps.count += abbrev.step_count;
	table->abbrevs.items[table->abbrevs.count++] = abbrev;
}

static int compare_codes(const void *a, const void *b)
{
	return COMPARE(((const struct abbrev *)a)->code, ((const struct abbrev *)b)->code);
}

struct symv_error *abbrev_table_read(struct abbrev_table *table, struct cursor *c, struct encoding encoding,
				     uint64_t last_code)
{
	if (table->source == c->next && memcmp(&table->forms.encoding, &encoding, sizeof(encoding)) == 0)
		return NULL;
	const uint8_t *source = c->next;
	table->source = NULL;
	table->links_units = false;
	table->abbrevs.count = table->steps.count = 0;
	form_table_init(&table->forms, encoding);
	memset(table->strides, NO_STRIDE, sizeof(table->strides));
	table->strides[0] = (struct stride){ .size = 1, .depth_change = -1, .role = ROLE_PLAIN };
	bool ascending = true;
	for (uint64_t code, previous = 0; cursor_remaining(c) && (code = cursor_uleb(c)); previous = code) {
		if (table->abbrevs.count == ABBREV_LIMIT)
			return damage("more than %d abbreviations", ABBREV_LIMIT);
		if (!array_reserve(&table->abbrevs, table->abbrevs.count + 1) ||
		    !array_reserve(&table->steps, table->steps.count + ATTRIBUTE_LIMIT))
			return error_no_memory();
		compile(table, c, code);
		ascending &= code > previous;
		if (code == last_code)
			break;
	}
	if (cursor_failed(c))
		return damage("bad abbreviations");
	if (!ascending)
		array_sort(table->abbrevs.items, table->abbrevs.count, sizeof(struct abbrev), compare_codes);
	table->source = last_code ? NULL : source;
	return NULL;
}

const struct abbrev *abbrev_search(const struct abbrev_table *table, uint64_t code)
{
	if (!table->abbrevs.count)
		return NULL;
	return bsearch(&(struct abbrev){ .code = code }, table->abbrevs.items, table->abbrevs.count,
		       sizeof(struct abbrev), compare_codes);
}

bool die_read(struct cursor *c, const struct abbrev_table *table, struct die *ret)
{
	const struct abbrev *abbrev = abbrev_find(table, cursor_uleb(c));
	if (!abbrev)
		return false;
	die_read_attributes(c, table, abbrev, ret);
	return !cursor_failed(c);
}
