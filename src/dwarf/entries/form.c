#include "dwarf/entries/form.h"

#include "dwarf/constants.h"

/* Stand-ins for sizes that the encoding decides. */
enum {
	STORED_AS_ADDRESS = STORED_UNKNOWN + 1,
	STORED_AS_OFFSET,
};

static const struct form standard_forms[STANDARD_FORM_COUNT] = {
	[0] = { VALUE_OTHER, STORED_UNKNOWN },
	[2] = { VALUE_OTHER, STORED_UNKNOWN },
	[DW_FORM_addr] = { VALUE_ADDRESS, STORED_AS_ADDRESS },
	[DW_FORM_addrx] = { VALUE_ADDRESS_INDEX, STORED_ULEB },
	[DW_FORM_addrx1] = { VALUE_ADDRESS_INDEX, 1 },
	[DW_FORM_addrx2] = { VALUE_ADDRESS_INDEX, 2 },
	[DW_FORM_addrx3] = { VALUE_ADDRESS_INDEX, 3 },
	[DW_FORM_addrx4] = { VALUE_ADDRESS_INDEX, 4 },
	[DW_FORM_block] = { VALUE_OTHER, STORED_BLOCK },
	[DW_FORM_block1] = { VALUE_OTHER, STORED_BLOCK1 },
	[DW_FORM_block2] = { VALUE_OTHER, STORED_BLOCK2 },
	[DW_FORM_block4] = { VALUE_OTHER, STORED_BLOCK4 },
	[DW_FORM_exprloc] = { VALUE_OTHER, STORED_BLOCK },
	[DW_FORM_data1] = { VALUE_NUMBER, 1 },
	[DW_FORM_data2] = { VALUE_NUMBER, 2 },
	[DW_FORM_data4] = { VALUE_NUMBER, 4 },
	[DW_FORM_data8] = { VALUE_NUMBER, 8 },
	[DW_FORM_data16] = { VALUE_OTHER, 16 },
	[DW_FORM_sdata] = { VALUE_NUMBER, STORED_SLEB },
	[DW_FORM_udata] = { VALUE_NUMBER, STORED_ULEB },
	[DW_FORM_implicit_const] = { VALUE_NUMBER, 0 },
	[DW_FORM_sec_offset] = { VALUE_NUMBER, STORED_AS_OFFSET },
	[DW_FORM_flag] = { VALUE_OTHER, 1 },
	[DW_FORM_flag_present] = { VALUE_OTHER, 0 },
	[DW_FORM_indirect] = { VALUE_OTHER, STORED_INDIRECTLY },
	[DW_FORM_loclistx] = { VALUE_OTHER, STORED_ULEB },
	[DW_FORM_rnglistx] = { VALUE_RANGE_LIST_INDEX, STORED_ULEB },
	[DW_FORM_string] = { VALUE_INLINE_STRING, STORED_STRING },
	[DW_FORM_strp] = { VALUE_STRING_OFFSET, STORED_AS_OFFSET },
	[DW_FORM_line_strp] = { VALUE_LINE_STRING_OFFSET, STORED_AS_OFFSET },
	[DW_FORM_strp_sup] = { VALUE_SUPPLEMENT_STRING_OFFSET, STORED_AS_OFFSET },
	[DW_FORM_strx] = { VALUE_STRING_INDEX, STORED_ULEB },
	[DW_FORM_strx1] = { VALUE_STRING_INDEX, 1 },
	[DW_FORM_strx2] = { VALUE_STRING_INDEX, 2 },
	[DW_FORM_strx3] = { VALUE_STRING_INDEX, 3 },
	[DW_FORM_strx4] = { VALUE_STRING_INDEX, 4 },
	[DW_FORM_ref1] = { VALUE_UNIT_REFERENCE, 1 },
	[DW_FORM_ref2] = { VALUE_UNIT_REFERENCE, 2 },
	[DW_FORM_ref4] = { VALUE_UNIT_REFERENCE, 4 },
	[DW_FORM_ref8] = { VALUE_UNIT_REFERENCE, 8 },
	[DW_FORM_ref_udata] = { VALUE_UNIT_REFERENCE, STORED_ULEB },
	[DW_FORM_ref_addr] = { VALUE_FILE_REFERENCE, STORED_AS_OFFSET },
	[DW_FORM_ref_sup4] = { VALUE_SUPPLEMENT_REFERENCE, 4 },
	[DW_FORM_ref_sup8] = { VALUE_SUPPLEMENT_REFERENCE, 8 },
	[DW_FORM_ref_sig8] = { VALUE_OTHER, 8 },
};

void form_table_init(struct form_table *table, struct encoding encoding)
{
	table->encoding = encoding;
	for (size_t code = 0; code < STANDARD_FORM_COUNT; code++) {
		struct form form = standard_forms[code];
		if (form.storage == STORED_AS_ADDRESS)
			form.storage = encoding.address_size;
		else if (form.storage == STORED_AS_OFFSET)
			form.storage = encoding.offset_size;
		table->forms[code] = form;
	}
	if (encoding.version == 2)
		table->forms[DW_FORM_ref_addr].storage = encoding.address_size;
}

struct form form_of_extension(const struct form_table *table, uint64_t code)
{
	switch (code) {
	case DW_FORM_GNU_addr_index:
		return table->forms[DW_FORM_addrx];
	case DW_FORM_GNU_str_index:
		return table->forms[DW_FORM_strx];
	case DW_FORM_GNU_strp_alt:
		return table->forms[DW_FORM_strp_sup];
	case DW_FORM_GNU_ref_alt:
		return (struct form){ VALUE_SUPPLEMENT_REFERENCE, table->encoding.offset_size };
	case DW_FORM_LLVM_addrx_offset:
		return (struct form){ VALUE_ADDRESS_INDEX_AND_OFFSET, STORED_INDEX_AND_OFFSET };
	default:
		return (struct form){ VALUE_OTHER, STORED_UNKNOWN };
	}
}

struct value form_read_rare(struct cursor *c, const struct form_table *table, struct form form)
{
	while (form.storage == STORED_INDIRECTLY)
		form = form_of(table, cursor_uleb(c));
	struct value value = { .kind = form.kind };
	switch (form.storage) {
	case STORED_STRING:
		value.string = cursor_string(c);
		break;
	case STORED_ULEB:
		value.number = cursor_uleb(c);
		break;
	case STORED_SLEB:
		value.number = (uint64_t)cursor_sleb(c);
		break;
	case STORED_BLOCK:
		cursor_skip(c, cursor_uleb(c));
		break;
	case STORED_BLOCK1:
		cursor_skip(c, cursor_u8(c));
		break;
	case STORED_BLOCK2:
		cursor_skip(c, cursor_u16(c));
		break;
	case STORED_BLOCK4:
		cursor_skip(c, cursor_u32(c));
		break;
	case STORED_INDEX_AND_OFFSET:
		value.number = cursor_uleb(c);
		value.number = MIN(value.number, UINT32_MAX) << 32 | cursor_u32(c);
		break;
	case STORED_UNKNOWN:
		cursor_fail(c);
		break;
	case 0:
	case STORED_LARGEST_FIXED:
		cursor_skip(c, form.storage);
		break;
	default:
		value.number = cursor_uint(c, form.storage);
	}
	return value;
}
