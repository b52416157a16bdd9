#include "dwarf/variables/constants.h"
#include "dwarf/variables/entry.h"

/* `frame_base` may name a register, from which a location can then count as well. */
static bool is_frame_slot(struct span expression, struct span frame_base, int64_t *ret)
{
	struct cursor c = cursor_over_endian(expression, false);
	uint8_t operation = cursor_u8(&c);
	bool is_register = frame_base.size && frame_base.data[0] >= DW_OP_reg0 && frame_base.data[0] <= DW_OP_reg31;
	if (operation != DW_OP_fbreg && !(is_register && operation == DW_OP_breg0 + frame_base.data[0] - DW_OP_reg0))
		return false;
	*ret = cursor_sleb(&c);
	return !cursor_failed(&c) &&
	       (cursor_remaining(&c) == 0 || (cursor_u8(&c) == DW_OP_deref && cursor_remaining(&c) == 0));
}

/* These two give an empty expression for an item that has none, and false at the end of the list. */
static bool next_old_item(struct cursor *c, size_t address_size, struct span *ret)
{
	uint64_t start = cursor_uint(c, address_size), end = cursor_uint(c, address_size);
	bool sets_base = start == UINT64_MAX >> (64 - 8 * address_size);
	*ret = sets_base || (!start && !end) ? (struct span){ 0 } : cursor_take(c, cursor_u16(c));
	return (start || end) && !cursor_failed(c);
}

static bool next_item(struct cursor *c, size_t address_size, struct span *ret)
{
	uint8_t kind = cursor_u8(c);
	if (kind == DW_LLE_end_of_list || kind > DW_LLE_start_length)
		return false;
	if (kind >= DW_LLE_base_address)
		cursor_skip(c, kind == DW_LLE_start_end ? 2 * address_size : address_size);
	else if (kind != DW_LLE_default_location)
		cursor_uleb(c);
	if ((kind >= DW_LLE_startx_endx && kind <= DW_LLE_offset_pair) || kind == DW_LLE_start_length)
		cursor_uleb(c);
	bool sets_base = kind == DW_LLE_base_addressx || kind == DW_LLE_base_address;
	*ret = sets_base ? (struct span){ 0 } : cursor_take(c, cursor_uleb(c));
	return !cursor_failed(c);
}

static struct symv_error *find_list(const struct entry *variable, struct cursor *ret)
{
	const struct unit *unit = &variable->unit->unit;
	const struct attribute_value *location = &variable->attributes[ATTRIBUTE_LOCATION];
	const struct elf *elf = unit->file->elf;
	struct span lists;
	TRY(elf_section_data(
		elf, elf_section_named(elf, unit->header.encoding.version < 5 ? ".debug_loc" : ".debug_loclists"),
		&lists));
	*ret = elf_cursor(elf, lists);
	if (location->form != DW_FORM_loclistx) {
		cursor_skip(ret, location->value.number);
		return NULL;
	}
	struct entry root;
	uint64_t base = 0;
	TRY(entry_read(variable->unit, unit->header.root_offset, &root));
	entry_number(&root, ATTRIBUTE_LOCATION_LIST_BASE, &base);
	uint8_t size = unit->header.encoding.offset_size;
	cursor_skip(ret, base + MIN(location->value.number, UINT32_MAX) * size);
	cursor_seek(ret, base + cursor_uint(ret, size));
	return NULL;
}

struct symv_error *location_in_frame(const struct entry *variable, const struct entry *function, int64_t *ret,
				     bool *ret_found)
{
	const struct attribute_value *location = &variable->attributes[ATTRIBUTE_LOCATION];
	struct span frame_base = function->attributes[ATTRIBUTE_FRAME_BASE].block;
	*ret_found = is_frame_slot(location->block, frame_base, ret);
	/* The lists of a split unit are not read. */
	if ((location->form != DW_FORM_loclistx && location->value.kind != VALUE_NUMBER) || variable->unit->skeleton)
		return NULL;
	struct cursor c;
	TRY(find_list(variable, &c));
	const struct unit *unit = &variable->unit->unit;
	size_t remaining = cursor_remaining(&c);
	for (struct span expression; !*ret_found && (unit->header.encoding.version < 5 ? next_old_item : next_item)(
							    &c, unit->header.encoding.address_size, &expression);)
		*ret_found = is_frame_slot(expression, frame_base, ret);
	unit->dwarf->allowance -= (int64_t)(remaining - cursor_remaining(&c));
	return NULL;
}

bool location_is_address(const struct entry *variable, uint64_t *ret)
{
	const struct unit *unit = &variable->unit->unit;
	struct cursor c = elf_cursor(unit->file->elf, variable->attributes[ATTRIBUTE_LOCATION].block);
	uint8_t operation = cursor_u8(&c);
	struct value value = { .kind = VALUE_OTHER };
	if (operation == DW_OP_addr)
		value = (struct value){ .number = cursor_uint(&c, unit->header.encoding.address_size),
					.kind = VALUE_ADDRESS };
	else if (operation == DW_OP_addrx || operation == DW_OP_GNU_addr_index)
		value = (struct value){ .number = cursor_uleb(&c), .kind = VALUE_ADDRESS_INDEX };
	/* A linker leaves what it discards at zero. */
	return !cursor_failed(&c) && cursor_remaining(&c) == 0 && unit_address(unit, value, ret) && *ret;
}
