#include "elf/go_table.h"

#include "elf/symbols.h"

#define MAGIC_GO_1_18 UINT32_C(0xfffffff0)
#define MAGIC_GO_1_20 UINT32_C(0xfffffff1)
#define NO_FUNCTION_DATA UINT32_MAX

enum {
	INDEX_ROW_SIZE = 8,
	/* Among a function's optional value tables, and its data. */
	INLINE_INDEXES_TABLE = 2,
	INLINE_TREE_DATA = 3,
	/* Words of runtime.moduledata. */
	MODULE_MIN_PC_FIELD = 20,
	MODULE_TEXT_FIELD = 22,
	/* So many inline trees must make sense, before the place where they are is believed. */
	PROBED_TREES = 32,
};

/* The word of runtime.moduledata that is `gofunc`: from Go 1.18, from 1.20, and from 1.27. */
static const uint8_t function_data_fields[] = { 38, 40, 43 };

static struct span table_at(struct span bytes, uint64_t offset)
{
	return offset < bytes.size ? span_after(bytes, (size_t)offset) : span_of(NULL, 0);
}

static bool read_header(struct span bytes, struct go_table *table)
{
	size_t word = elf_word_size(table->elf);
	struct cursor c = elf_cursor(table->elf, bytes);
	uint32_t magic = cursor_u32(&c);
	if ((magic != MAGIC_GO_1_18 && magic != MAGIC_GO_1_20) || cursor_u16(&c) != 0)
		return false;
	table->has_start_lines = magic == MAGIC_GO_1_20;
	table->instruction_quantum = cursor_u8(&c);
	uint8_t pointer_size = cursor_u8(&c);
	uint64_t count = cursor_uint(&c, word);
	cursor_skip(&c, word); /* the number of files */
	table->text_start.value = cursor_uint(&c, word);
	struct span *parts[] = { &table->function_names, &table->unit_files, &table->file_names, &table->value_tables,
				 &table->functions };
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		*parts[i] = table_at(bytes, cursor_uint(&c, word));
	/* One more row than there are functions holds the end of the last. */
	table->function_count = (size_t)count;
	return pointer_size == word && count && count < table->functions.size / INDEX_ROW_SIZE;
}

/* Gives its address. An external linker merges a position-independent program's table into .data.rel.ro. */
static uint64_t find_header(struct go_table *table)
{
	const struct elf *elf = table->elf;
	const struct elf_section *section =
		elf_section_named(elf, ".gopclntab") ?: elf_section_named(elf, ".data.rel.ro.gopclntab");
	if (!section && elf_section_named(elf, ".go.buildinfo"))
		section = elf_section_named(elf, ".data.rel.ro");
	struct span bytes = elf_section_raw(elf, section);
	for (size_t offset = 0; offset < bytes.size; offset += elf_word_size(elf))
		if (read_header(span_after(bytes, offset), table))
			return section->address + offset;
	return 0;
}

/* Some linkers leave a pointer zero, for the loader to fill. Finds one by its place, or else by its value. */
static struct elf_relocation find_relocation(const struct elf *elf, uint64_t place, uint64_t value)
{
	const struct elf_section *section = elf_section_named(elf, ".rela.dyn") ?: elf_section_named(elf, ".rela");
	struct cursor c = elf_cursor(elf, elf_section_raw(elf, section));
	for (struct elf_relocation relocation; section && elf_next_relocation(elf, section, &c, &relocation);)
		if (place ? relocation.offset == place : relocation.addend == value)
			return relocation;
	return (struct elf_relocation){ 0 };
}

static uint64_t read_pointer(const struct elf *elf, uint64_t address)
{
	struct cursor c = elf_cursor(elf, elf_bytes_at(elf, (elf_vaddr){ address }));
	return cursor_uint(&c, elf_word_size(elf)) ?: find_relocation(elf, address, 0).addend;
}

/* runtime.moduledata starts with a pointer to the header. */
static uint64_t find_module(const struct elf *elf, uint64_t header)
{
	const struct elf_section *data = elf_section_named(elf, ".go.module") ?: elf_section_named(elf, ".noptrdata");
	struct cursor c = elf_cursor(elf, elf_section_raw(elf, data));
	while (cursor_remaining(&c)) {
		size_t offset = cursor_offset(&c);
		if (cursor_uint(&c, elf_word_size(elf)) == header)
			return data->address + offset;
	}
	return find_relocation(elf, 0, header).offset;
}

static struct cursor index_row(const struct go_table *table, size_t index)
{
	return elf_cursor(table->elf, span_after(table->functions, index * INDEX_ROW_SIZE));
}

static uint32_t start_of(const struct go_table *table, size_t index)
{
	struct cursor row = index_row(table, index);
	return cursor_u32(&row);
}

/* Zeros would pass for calls of the first function, so the trees must also differ. */
static bool has_sound_inline_trees(const struct go_table *table)
{
	const char *first_name = NULL;
	bool names_differ = false;
	for (size_t i = 0, probed = 0; i < table->function_count && probed < PROBED_TREES; i++) {
		struct go_function function;
		if (!go_function_by_index(table, i, &function) || !function.inline_indexes)
			continue;
		const char *name = go_inlined_call_at(table, &function, 0).name;
		if (!name)
			return false;
		first_name = first_name ?: name;
		names_differ |= name != first_name;
		probed++;
	}
	return names_differ;
}

static void read_module(struct go_table *table, uint64_t header)
{
	const struct elf *elf = table->elf;
	uint64_t word = elf_word_size(elf), module = find_module(elf, header);
	/* Its second pointer, to the function names, confirms it. */
	if (!module ||
	    elf_bytes_at(elf, (elf_vaddr){ read_pointer(elf, module + word) }).data != table->function_names.data)
		return;
	uint64_t text = read_pointer(elf, module + MODULE_TEXT_FIELD * word);
	if (!table->text_start.value &&
	    read_pointer(elf, module + MODULE_MIN_PC_FIELD * word) == text + start_of(table, 0))
		table->text_start.value = text;
	/* Nothing in the table says which layout this is, and the next may be none of them. */
	for (size_t i = 0; i < ARRAY_SIZE(function_data_fields); i++) {
		elf_vaddr address = { read_pointer(elf, module + function_data_fields[i] * word) };
		table->function_data = elf_bytes_at(elf, address);
		if (has_sound_inline_trees(table))
			return;
	}
	table->function_data = span_of(NULL, 0);
}

bool go_table_of(const struct elf *elf, struct go_table *ret)
{
	*ret = (struct go_table){ .elf = elf };
	uint64_t header = find_header(ret);
	if (header)
		read_module(ret, header);
	if (!header || !ret->text_start.value)
		*ret = (struct go_table){ 0 };
	return ret->elf;
}

static uint32_t optional_entry(struct cursor *c, uint32_t count, uint32_t index, uint32_t absent)
{
	struct cursor entries = cursor_split(c, (uint64_t)count * sizeof(uint32_t));
	cursor_skip(&entries, index * sizeof(uint32_t));
	return index < count ? cursor_u32(&entries) : absent;
}

bool go_function_by_index(const struct go_table *table, size_t index, struct go_function *ret)
{
	struct cursor row = index_row(table, index);
	uint32_t start = cursor_u32(&row), record = cursor_u32(&row), end = cursor_u32(&row);
	*ret = (struct go_function){ .start = { table->text_start.value + start }, .room = end - start };

	struct cursor c = elf_cursor(table->elf, table_at(table->functions, record));
	bool consistent = cursor_u32(&c) == start && start <= end;
	ret->name = cursor_u32(&c);
	cursor_skip(&c, 2 * sizeof(uint32_t)); /* the size of the arguments, and where deferred calls run */
	ret->frame_sizes = cursor_u32(&c);
	ret->files = cursor_u32(&c);
	ret->lines = cursor_u32(&c);
	uint32_t table_count = cursor_u32(&c);
	ret->first_unit_file = cursor_u32(&c);
	ret->start_line = table->has_start_lines ? cursor_u32(&c) : 0;
	cursor_skip(&c, 1); /* its role in the runtime */
	ret->flags = cursor_u8(&c);
	cursor_skip(&c, 1);
	uint8_t data_count = cursor_u8(&c);
	ret->inline_indexes = optional_entry(&c, table_count, INLINE_INDEXES_TABLE, 0);
	ret->inline_tree =
		table_at(table->function_data, optional_entry(&c, data_count, INLINE_TREE_DATA, NO_FUNCTION_DATA));
	return consistent && !cursor_failed(&c);
}

bool go_function_at(const struct go_table *table, elf_vaddr address, struct go_function *ret)
{
	uint64_t offset = address.value - table->text_start.value;
	size_t row = 0;
	for (size_t end = table->function_count; end - row > 1;) {
		size_t middle = row + (end - row) / 2;
		*(start_of(table, middle) <= offset ? &row : &end) = middle;
	}
	return table->function_count && go_function_by_index(table, row, ret) &&
	       address.value - ret->start.value < ret->room;
}

struct go_inlined_call go_inlined_call_at(const struct go_table *table, const struct go_function *function,
					  int32_t index)
{
	/* Before Go 1.20 an entry also had its parent, file and line. */
	uint64_t name_offset = table->has_start_lines ? 4 : 12, size = table->has_start_lines ? 16 : 20;
	struct cursor c = elf_cursor(table->elf, function->inline_tree);
	cursor_seek(&c, (uint64_t)index * size + name_offset);
	uint32_t name = cursor_u32(&c);
	struct go_inlined_call call = { .name = span_string_at(table->function_names, name) };
	call.call_site = cursor_u32(&c);
	call.start_line = table->has_start_lines ? cursor_u32(&c) : 0;
	bool is_sound = !cursor_failed(&c) && call.name && *call.name && (!name || !call.name[-1]) &&
			call.call_site < function->room;
	return is_sound ? call : (struct go_inlined_call){ 0 };
}

struct go_values go_values_at(const struct go_table *table, uint32_t offset)
{
	return (struct go_values){
		.encoded = cursor_over(offset ? table_at(table->value_tables, offset) : span_of(NULL, 0)),
		.instruction_quantum = table->instruction_quantum,
		.value = -1,
	};
}

/* A run is a zigzag change of value, and a number of instructions. Only the first change can be zero. */
bool go_values_next(struct go_values *values)
{
	bool first = cursor_offset(&values->encoded) == 0;
	uint32_t change = (uint32_t)cursor_uleb(&values->encoded);
	if (!change && !first)
		cursor_fail(&values->encoded);
	uint64_t length = (uint64_t)(uint32_t)cursor_uleb(&values->encoded) * values->instruction_quantum;
	if (!length)
		return false;
	values->value = (int32_t)((uint32_t)values->value + ((change >> 1) ^ -(change & 1)));
	values->end += length;
	return true;
}
