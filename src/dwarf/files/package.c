#include "dwarf/files/package.h"

#include "dwarf/constants.h"

enum {
	GNU_INDEX_VERSION = 2
};

static const char index_section_name[] = ".debug_cu_index";

struct package_index {
	bool is_gnu;
	uint32_t column_count;
	uint32_t slot_count;
	struct cursor ids;
	struct cursor rows;
	struct cursor columns;
	struct cursor offsets;
	struct cursor sizes;
};

bool is_package(const struct elf *elf)
{
	return elf_section_has_bytes(elf_section_named(elf, index_section_name));
}

static struct symv_error *read_index(const struct elf *elf, struct package_index *ret)
{
	struct span bytes;
	TRY(elf_section_data(elf, elf_section_named(elf, index_section_name), &bytes));
	struct cursor c = elf_cursor(elf, bytes);
	ret->is_gnu = cursor_u32(&c) == GNU_INDEX_VERSION;
	ret->column_count = cursor_u32(&c);
	uint64_t cell_count = (uint64_t)cursor_u32(&c) * ret->column_count;
	ret->slot_count = cursor_u32(&c);
	ret->ids = cursor_split(&c, (uint64_t)ret->slot_count * sizeof(uint64_t));
	ret->rows = cursor_split(&c, (uint64_t)ret->slot_count * sizeof(uint32_t));
	ret->columns = cursor_split(&c, (uint64_t)ret->column_count * sizeof(uint32_t));
	ret->offsets = cursor_split(&c, MIN(cell_count, UINT32_MAX) * sizeof(uint32_t));
	ret->sizes = cursor_split(&c, MIN(cell_count, UINT32_MAX) * sizeof(uint32_t));
	return cursor_failed(&c) ? damage("a bad index in %s", elf->name) : NULL;
}

/* Rows count from one; zero is none. */
static uint32_t find_row(struct package_index *index, uint64_t id)
{
	uint64_t mask = index->slot_count - 1;
	uint64_t stride = (id >> 32 & mask) | 1;
	for (uint64_t probes = 0, slot = id & mask; probes < index->slot_count;
	     probes++, slot = (slot + stride) & mask) {
		cursor_seek(&index->ids, slot * sizeof(uint64_t));
		cursor_seek(&index->rows, slot * sizeof(uint32_t));
		uint32_t row = cursor_u32(&index->rows);
		if (!row || cursor_u64(&index->ids) == id)
			return row;
	}
	return 0;
}

/* SECTION_COUNT for one that is not needed. */
static enum section section_of_column(const struct package_index *index, uint32_t column)
{
	switch (column) {
	case DW_SECT_INFO:
		return SECTION_INFO;
	case DW_SECT_ABBREV:
		return SECTION_ABBREV;
	case DW_SECT_STR_OFFSETS:
		return SECTION_STR_OFFSETS;
	case DW_SECT_RNGLISTS:
		return index->is_gnu ? SECTION_COUNT : SECTION_RNGLISTS;
	default:
		return SECTION_COUNT;
	}
}

struct symv_error *package_extract(const struct debug_file *package, uint64_t id, struct debug_file **ret)
{
	struct package_index index;
	TRY(read_index(package->elf, &index));
	uint64_t row = find_row(&index, id);
	if (!row)
		return NULL;
	auto_debug_file struct debug_file *file = NULL;
	TRY(debug_file_copy(package, &file));
	cursor_skip(&index.offsets, (row - 1) * index.column_count * sizeof(uint32_t));
	cursor_skip(&index.sizes, (row - 1) * index.column_count * sizeof(uint32_t));
	for (uint32_t i = 0; i < index.column_count; i++) {
		enum section section = section_of_column(&index, cursor_u32(&index.columns));
		uint32_t offset = cursor_u32(&index.offsets);
		uint32_t size = cursor_u32(&index.sizes);
		if (cursor_failed(&index.sizes) ||
		    (section != SECTION_COUNT &&
		     !span_slice(package->sections[section], offset, size, &file->sections[section])))
			return damage("a bad index in %s", package->elf->name);
	}
	*ret = take_ptr(file);
	return NULL;
}
