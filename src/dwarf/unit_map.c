/* Which unit answers for an address: the first to claim it in .debug_aranges, else by its own ranges. */
#include "dwarf/worker.h"

enum {
	/* Any number of units can share one long list of discarded ranges. */
	ROOT_RANGES_TRIED = 1024
};

/* If any of its ranges, from `first` on, is live; the others go. Unlike its lines, they also start with a function. */
static struct symv_error *add_unit(struct dwarf *dwarf, uint64_t offset, interval_array *ranges, size_t first)
{
	if (dwarf->keeps_discarded_offsets) {
		size_t kept = first;
		for (size_t i = first; i < ranges->count; i++)
			if (!is_discarded(dwarf, ranges->items[i]) &&
			    !function_symbols_straddle(&dwarf->functions, ranges->items[i].start))
				ranges->items[kept++] = ranges->items[i];
		ranges->count = kept;
	}
	if (ranges->count == first)
		return NULL;
	if (dwarf->units.count >= UINT32_MAX)
		return error_no_memory();
	return array_append(&dwarf->units, (struct code_unit){ offset }) ? NULL : error_no_memory();
}

/* A set that is damaged is left out: the unit's own ranges then stand in for it. */
static struct symv_error *read_set(struct dwarf *dwarf, struct cursor c, uint8_t offset_size, interval_array *ranges)
{
	uint16_t version = cursor_u16(&c);
	uint64_t offset = cursor_uint(&c, offset_size);
	size_t address_size = cursor_u8(&c);
	size_t segment_size = cursor_u8(&c);
	if (version != 2 || segment_size || !address_size || offset >= dwarf->file->sizes[SECTION_INFO])
		return NULL;
	size_t header_size = (offset_size == 8 ? 12 : 4) + cursor_offset(&c);
	size_t pair_size = 2 * address_size;
	cursor_skip(&c, (pair_size - header_size % pair_size) % pair_size);
	size_t before = ranges->count;
	while (cursor_remaining(&c)) {
		uint64_t start = cursor_uint(&c, address_size);
		uint64_t end = start + cursor_uint(&c, address_size);
		if (start < end && is_code(dwarf, start) &&
		    !array_append(ranges, (struct interval){ start, end, (uint32_t)dwarf->units.count }))
			return error_no_memory();
	}
	if (cursor_failed(&c))
		ranges->count = before;
	return add_unit(dwarf, offset, ranges, before);
}

static struct symv_error *replace_map(struct dwarf *dwarf, const interval_array *ranges)
{
	scoped(flattener_release) struct flattener flattener = { 0 };
	dwarf->unit_map.count = 0;
	return intervals_flatten(&flattener, ranges->items, ranges->count, &dwarf->unit_map) ? NULL : error_no_memory();
}

struct symv_error *map_listed_units(struct dwarf *dwarf)
{
	auto_array interval_array ranges = { 0 };
	struct cursor c = debug_file_cursor(dwarf->file, SECTION_ARANGES, 0);
	while (cursor_remaining(&c)) {
		uint8_t offset_size;
		struct cursor set = cursor_split(&c, read_initial_length(&c, &offset_size));
		TRY(read_set(dwarf, set, offset_size, &ranges));
	}
	return replace_map(dwarf, &ranges);
}

static struct symv_error *add_unlisted(struct dwarf *dwarf, uint64_t offset, uint64_t *budget, interval_array *ranges)
{
	struct unit_header header;
	TRY(unit_read_header(dwarf->file, offset, &header));
	if (unit_holds_types(&header))
		return NULL;
	struct unit unit;
	TRY(unit_open(dwarf, dwarf->file, offset, UNIT_ROOT_ONLY, &dwarf->workers.items[0]->abbrevs, &unit));
	size_t before = ranges->count;
	struct symv_error *err = die_ranges(&unit, &unit.root, (uint32_t)dwarf->units.count, budget, ranges);
	if (!err)
		err = add_unit(dwarf, offset, ranges, before);
	if (err)
		ranges->count = before;
	return err;
}

struct symv_error *map_all_units(struct dwarf *dwarf)
{
	if (dwarf->all_units_mapped)
		return NULL;
	struct debug_file *file = dwarf->file;
	TRY(debug_file_list_units(file));
	scoped(map_release) struct map listed = { 0 };
	for (size_t i = 0; i < dwarf->units.count; i++)
		if (!map_put(&listed, dwarf->units.items[i].offset, i))
			return error_no_memory();
	auto_array interval_array ranges = { 0 };
	for (size_t i = 0; i < dwarf->unit_map.count; i++)
		if (!array_append(&ranges, dwarf->unit_map.items[i]))
			return error_no_memory();

	uint64_t budget = file->sections[SECTION_RANGES].size + file->sections[SECTION_RNGLISTS].size + 1;
	for (size_t i = 0; i < file->unit_offsets.count; i++) {
		uint64_t offset = file->unit_offsets.items[i];
		if (map_get(&listed, offset) == MAP_ABSENT)
			TRY(note_unit_damage(dwarf, offset, add_unlisted(dwarf, offset, &budget, &ranges)));
	}
	TRY(replace_map(dwarf, &ranges));
	dwarf->all_units_mapped = true;
	return NULL;
}

static bool may_have_code(struct worker *worker, const struct unit_header *header)
{
	if (unit_holds_types(header))
		return false;
	struct unit unit;
	uint64_t budget = ROOT_RANGES_TRIED;
	worker->ranges.count = 0;
	auto_error struct symv_error *err =
		unit_open(worker->dwarf, worker->file, header->offset, UNIT_ROOT_ONLY, &worker->abbrevs, &unit)
			?: die_ranges(&unit, &unit.root, 0, &budget, &worker->ranges);
	return err || worker->ranges.count;
}

bool has_unlisted_code(struct worker *worker, uint64_t start, uint64_t end, size_t listed)
{
	const struct dwarf *dwarf = worker->dwarf;
	struct unit_header header;
	for (uint64_t offset = start; offset < end; offset += header.bytes.size) {
		auto_error struct symv_error *err = unit_read_header(worker->file, offset, &header);
		if (err)
			return true;
		worker_note_read(worker, &header);
		if (listed < dwarf->units.count && dwarf->units.items[listed].offset == offset)
			listed++;
		else if (may_have_code(worker, &header))
			return true;
	}
	return false;
}

static struct code_unit *unit_at(const struct dwarf *dwarf, uint64_t address)
{
	const interval_array *map = &dwarf->unit_map;
	size_t index = intervals_seek(map->items, map->count, address);
	return index < map->count && map->items[index].start <= address ? &dwarf->units.items[map->items[index].value]
									: NULL;
}

struct symv_error *dwarf_unit_at(struct dwarf *dwarf, elf_vaddr address, struct code_unit **ret)
{
	TRY(dwarf_prepare(dwarf, 1));
	if (!unit_at(dwarf, address.value))
		TRY(map_all_units(dwarf));
	*ret = unit_at(dwarf, address.value);
	return NULL;
}
