#include "symbols/function_bounds.h"

#include "base/containers/search.h"

enum {
	/* A row is a function's address and its description's, both relative to the table. */
	ROW_SIZE = 8,
	/* The length and the pointer to the CIE, which come before an FDE's address and size. */
	FDE_HEADER_SIZE = 8,
};

/* Version 1, with the encodings that every linker uses. */
#define USUAL_HEADER "\x01\x1b\x03\x3b"

struct function_bounds function_bounds_of(const struct elf *elf)
{
	struct function_bounds bounds = { .elf = elf };
	for (size_t i = 0; elf && !elf->debug_only && i < elf->segment_count; i++) {
		const struct elf_segment *segment = &elf->segments[i];
		struct span table;
		if (segment->type != PT_GNU_EH_FRAME ||
		    !span_slice(elf->bytes, segment->offset, segment->file_size, &table) ||
		    !span_starts_with(table, USUAL_HEADER))
			continue;
		struct cursor c = elf_cursor(elf, table);
		cursor_skip(&c, strlen(USUAL_HEADER) + sizeof(uint32_t));
		bounds.base = segment->address;
		bounds.rows = cursor_take(&c, (uint64_t)cursor_u32(&c) * ROW_SIZE);
	}
	return bounds;
}

static uint64_t read_relative(struct cursor *c, uint64_t base)
{
	return base + (uint64_t)(int64_t)(int32_t)cursor_u32(c);
}

static struct cursor row_at(const struct function_bounds *bounds, size_t index)
{
	return elf_cursor(bounds->elf, span_after(bounds->rows, index * ROW_SIZE));
}

static uint64_t start_of(const struct function_bounds *bounds, size_t index)
{
	struct cursor row = row_at(bounds, index);
	return read_relative(&row, bounds->base);
}

static size_t count_starts_at_most(const struct function_bounds *bounds, uint64_t address)
{
	return partition_point(i, 0, bounds->rows.size / ROW_SIZE, start_of(bounds, i) <= address);
}

uint64_t function_start_after(const struct function_bounds *bounds, uint64_t address)
{
	size_t index = count_starts_at_most(bounds, address);
	return index < bounds->rows.size / ROW_SIZE ? start_of(bounds, index) : UINT64_MAX;
}

uint64_t function_start_before(const struct function_bounds *bounds, uint64_t address)
{
	size_t count = count_starts_at_most(bounds, address);
	return count ? start_of(bounds, count - 1) : 0;
}

uint64_t function_size_at(const struct function_bounds *bounds, uint64_t address)
{
	size_t count = count_starts_at_most(bounds, address);
	if (count == 0)
		return 0;
	struct cursor row = row_at(bounds, count - 1);
	if (read_relative(&row, bounds->base) != address)
		return 0;
	elf_vaddr field = { read_relative(&row, bounds->base) + FDE_HEADER_SIZE };
	struct cursor description = elf_cursor(bounds->elf, elf_bytes_at(bounds->elf, field));
	/* Finding the same address there proves the usual encoding, without reading the CIE. */
	return read_relative(&description, field.value) == address ? cursor_u32(&description) : 0;
}
