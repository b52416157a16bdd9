/* The addresses of an entry: one range, a .debug_ranges list, or a .debug_rnglists list. */
#include "dwarf/entries/unit.h"

struct range_list {
	const struct unit *unit;
	struct cursor c;
	uint64_t base;
	bool base_discarded;
	bool ended;
};

static uint64_t read_address(struct range_list *list)
{
	return cursor_uint(&list->c, list->unit->header.encoding.address_size);
}

static uint64_t read_indexed_address(struct range_list *list)
{
	uint64_t address;
	struct value index = { .number = cursor_uleb(&list->c), .kind = VALUE_ADDRESS_INDEX };
	if (!unit_address(list->unit, index, &address))
		cursor_fail(&list->c);
	return address;
}

/* Offsets from a discarded base could land in live code. */
static void set_base(struct range_list *list, uint64_t base)
{
	list->base = base;
	list->base_discarded = !is_code(list->unit->dwarf, base);
}

static struct interval from_base(const struct range_list *list, uint64_t start, uint64_t end)
{
	return list->base_discarded ? (struct interval){ 0 }
				    : (struct interval){ list->base + start, list->base + end };
}

/* These give an empty range for an item that is none. */
static struct interval next_pair(struct range_list *list)
{
	uint64_t largest = UINT64_MAX >> (64 - 8 * list->unit->header.encoding.address_size);
	uint64_t start = read_address(list);
	uint64_t end = read_address(list);
	list->ended = !start && !end;
	if (start != largest)
		return from_base(list, start, end);
	set_base(list, end);
	/* A base of zero is how a list goes back to absolute addresses. */
	list->base_discarded &= end != 0;
	return (struct interval){ 0 };
}

static struct interval next_item(struct range_list *list)
{
	struct interval range = { 0 };
	switch (cursor_u8(&list->c)) {
	case DW_RLE_offset_pair:
		range.start = cursor_uleb(&list->c);
		return from_base(list, range.start, cursor_uleb(&list->c));
	case DW_RLE_end_of_list:
		list->ended = true;
		break;
	case DW_RLE_base_address:
		set_base(list, read_address(list));
		break;
	case DW_RLE_base_addressx:
		set_base(list, read_indexed_address(list));
		break;
	case DW_RLE_start_end:
		range.start = read_address(list);
		range.end = read_address(list);
		break;
	case DW_RLE_start_length:
		range.start = read_address(list);
		range.end = range.start + cursor_uleb(&list->c);
		break;
	case DW_RLE_startx_endx:
		range.start = read_indexed_address(list);
		range.end = read_indexed_address(list);
		break;
	case DW_RLE_startx_length:
		range.start = read_indexed_address(list);
		range.end = range.start + cursor_uleb(&list->c);
		break;
	default:
		cursor_fail(&list->c);
	}
	return range;
}

static struct cursor find_list(const struct unit *unit, struct value value)
{
	if (unit->header.encoding.version < 5)
		return debug_file_cursor(unit->dwarf->file, SECTION_RANGES, unit->range_base + value.number);
	if (value.kind != VALUE_RANGE_LIST_INDEX)
		return debug_file_cursor(unit->file, SECTION_RNGLISTS, value.number);
	uint8_t size = unit->header.encoding.offset_size;
	struct cursor c = debug_file_cursor(unit->file, SECTION_RNGLISTS, unit->range_base);
	cursor_skip(&c, MIN(value.number, UINT32_MAX) * size);
	cursor_seek(&c, unit->range_base + cursor_uint(&c, size));
	return c;
}

static inline bool add_range(const struct unit *unit, struct interval range, uint32_t value, interval_array *ret)
{
	range.value = value;
	return range.start >= range.end || !is_code(unit->dwarf, range.start) || array_append(ret, range);
}

static struct symv_error *read_list(const struct unit *unit, struct value where, uint32_t value, uint64_t *budget,
				    interval_array *ret)
{
	struct range_list list = { unit, find_list(unit, where), unit->base_address };
	while (!list.ended) {
		if (!*budget)
			return damage("more address ranges than its size accounts for");
		--*budget;
		struct interval range = unit->header.encoding.version < 5 ? next_pair(&list) : next_item(&list);
		if (cursor_failed(&list.c))
			return damage("a bad list of address ranges");
		if (!add_range(unit, range, value, ret))
			return error_no_memory();
	}
	return NULL;
}

struct symv_error *die_ranges(const struct unit *unit, const struct die *die, uint32_t value, uint64_t *budget,
			      interval_array *ret)
{
	if (die_has(die, SLOT_RANGES))
		return read_list(unit, die->values[SLOT_RANGES], value, budget, ret);
	if (!die_has(die, SLOT_LOW_PC) || !die_has(die, SLOT_HIGH_PC))
		return NULL;
	struct interval range;
	struct value high = die->values[SLOT_HIGH_PC];
	if (!unit_address(unit, die->values[SLOT_LOW_PC], &range.start))
		return damage("a bad address");
	if (high.kind == VALUE_NUMBER)
		range.end = range.start + high.number;
	else if (!unit_address(unit, high, &range.end))
		return damage("a bad address");
	return add_range(unit, range, value, ret) ? NULL : error_no_memory();
}
