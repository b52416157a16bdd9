#include "record/checks/file_changes.h"

#include "base/io/file.h"
#include "elf/symbols.h"
#include "record/checks/page_hashes.h"
#include "stack/cfi/frame_section.h"
#include "stack/unwind.h"

void examination_release(struct examination *examination)
{
	close_scoped(&examination->process);
	close_scoped(&examination->pagemap);
	close_scoped(&examination->fd);
	free(examination->mappings.items);
	live_image_release(&examination->image);
}

static struct symv_error *keep_mapping(void *context, const struct live_mapping *mapping)
{
	struct examination *examination = context;
	struct live_mapping kept = *mapping;
	kept.path = NULL;
	return array_append(&examination->mappings, kept) ? NULL : error_no_memory();
}

static const struct live_mapping *mapping_at(struct examination *examination, uint64_t address)
{
	if (!examination->has_mappings)
		symv_error_destroy(live_visit_mappings(examination->process, keep_mapping, examination));
	examination->has_mappings = true;
	for (size_t i = 0; i < examination->mappings.count; i++)
		if (address - examination->mappings.items[i].start < examination->mappings.items[i].size)
			return &examination->mappings.items[i];
	return NULL;
}

static void open_file(struct examination *examination, const struct tracked_file *file, struct live_mapping mapping)
{
	if (examination->file == file)
		return;
	examination->file = file;
	close_scoped(&examination->fd);
	examination->fd = -1;
	live_image_release(&examination->image);
	mapping.key = file->key;
	mapping.path = file->name;
	struct live_file_search search = { .mapping = &mapping, .process = examination->process, .relative = -1 };
	scoped(live_file_release) struct live_file found = LIVE_FILE_NONE;
	symv_error_destroy(live_file_find(&search, &found)
				   ?: live_file_open(&found, examination->process, &examination->fd));
	examination->file_size = found.version.size;
}

static bool read_file_page(const struct examination *examination, uint64_t offset, uint8_t *ret)
{
	size_t size;
	memset(ret, 0, CODE_PAGE_SIZE);
	if (examination->fd < 0)
		return false;
	auto_error struct symv_error *err = file_read_at(examination->fd, "it", offset, ret, CODE_PAGE_SIZE, &size);
	return !err;
}

static const struct elf_section *symbol_section(const struct elf *elf)
{
	return elf_section_of_type(elf, SHT_SYMTAB) ?: elf_section_of_type(elf, SHT_DYNSYM);
}

static struct symv_error *list_function_tables(struct blob *sparse, const char *name, live_range_visitor *visit,
					       void *context)
{
	auto_elf struct elf *elf = NULL;
	TRY(elf_create_lenient(sparse, name, &elf));
	const struct elf_section *symbols = symbol_section(elf);
	if (symbols)
		TRY(visit(context, (file_offset){ symbols->offset }, symbols->size));
	return unwind_visit_needed_ranges(sparse, name, visit, context);
}

static struct symv_error *list_exports(struct blob *sparse, const char *name, live_range_visitor *visit, void *context)
{
	auto_elf struct elf *elf = NULL;
	TRY(elf_create_lenient(sparse, name, &elf));
	const struct elf_section *tables[] = { elf_section_of_type(elf, SHT_DYNSYM),
					       elf_section_named(elf, ".dynstr") };
	for (size_t i = 0; i < ARRAY_SIZE(tables) && tables[i]; i++)
		TRY(visit(context, (file_offset){ tables[i]->offset }, tables[i]->size));
	return NULL;
}

uint64_t examination_find_export(struct examination *examination, const struct code_range *range, const char *name)
{
	const struct live_mapping *mapping = mapping_at(examination, range->start);
	if (!mapping)
		return 0;
	open_file(examination, range->file, *mapping);
	scoped(live_image_release) struct live_image image = { 0 };
	struct live_image_request request = { .fd = examination->fd,
					      .file_size = examination->file_size,
					      .mapping = mapping,
					      .list_more = list_exports };
	symv_error_destroy(live_image_read(&request, &image));
	/* The mapping's first bytes can be those of the segment before. */
	uint64_t middle = (range->end - range->start) / 2;
	elf_vaddr own_middle;
	if (!image.elf || !segments_address_of(image.elf->code_segments, image.elf->code_segment_count,
					       (file_offset){ range->offset + middle }, &own_middle))
		return 0;
	struct elf_symbols symbols = elf_dynamic_symbols(image.elf);
	for (size_t i = 0; i < symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		if (symbol.defined && strcmp(elf_symbol_name(&symbols, &symbol), name) == 0)
			return symbol.value + (range->start + middle - own_middle.value);
	}
	return 0;
}

static bool find_in_unwind_table(const struct elf *elf, uint64_t address, struct address_range *ret)
{
	const struct elf_section *header = elf_section_named(elf, ".eh_frame_hdr");
	struct frame_section frames = { .bytes = elf_section_raw(elf, elf_section_named(elf, ".eh_frame")) };
	struct frame_entry entry;
	if (!header ||
	    !frame_section_read_header(&frames, elf_section_raw(elf, header), (elf_vaddr){ header->address }) ||
	    frame_section_find(&frames, (elf_vaddr){ address }, &entry) != FRAME_ENTRY_FOUND)
		return false;
	*ret = (struct address_range){ entry.start.value, entry.start.value + entry.size };
	return true;
}

/* In the file's own addresses. Outside every known function, it is the part of `page` between the nearest two. */
static struct address_range function_around(const struct elf *elf, uint64_t address, struct address_range page)
{
	struct elf_symbols symbols = elf_symbols_in(elf, symbol_section(elf));
	struct address_range function = { address, address }, between = page;
	for (size_t i = 0; i < symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		uint64_t start = elf_code_address(elf, symbol.value), end = start + symbol.size;
		if (!symbol.defined || (symbol.type != STT_FUNC && symbol.type != STT_GNU_IFUNC))
			continue;
		if (start > address)
			between.end = MIN(between.end, start);
		else if (end <= address)
			between.start = MAX(between.start, end);
		else
			function = (struct address_range){ MIN(function.start, start), MAX(function.end, end) };
	}
	return function.end > address || find_in_unwind_table(elf, address, &function) ? function : between;
}

/* A debugger's or a uprobe's: the instruction under it still runs, so the function is the same. */
static bool is_breakpoint(const struct elf *elf, const uint8_t *page, size_t at)
{
	if (elf->machine == EM_X86_64 || elf->machine == EM_386)
		return page[at] == 0xcc;
	uint32_t instruction;
	memcpy(&instruction, page + (at & ~(size_t)3), sizeof(instruction));
	return elf->machine == EM_AARCH64 && (instruction & 0xffe0001f) == 0xd4200000;
}

static const struct elf *function_tables(struct examination *examination, const struct code_range *range)
{
	struct live_mapping mapping = { .offset = range->offset };
	struct live_image_request request = { .fd = examination->fd,
					      .file_size = examination->file_size,
					      .mapping = &mapping,
					      .list_more = list_function_tables };
	if (!examination->image.elf)
		symv_error_destroy(live_image_read(&request, &examination->image));
	return examination->image.elf;
}

struct page_versions {
	uint64_t address;
	uint64_t offset;
	struct hashed_page code;
	const uint8_t *in_memory;
	uint8_t in_file[CODE_PAGE_SIZE];
};

static bool list_changed_functions(struct examination *examination, const struct code_range *range,
				   const struct page_versions *page, address_ranges *changed)
{
	const struct elf *elf = function_tables(examination, range);
	file_offset code_offset = { page->offset + page->code.from - range->file->embedded_at.value };
	elf_vaddr code_start;
	if (!elf || !segments_address_of(elf->code_segments, elf->code_segment_count, code_offset, &code_start))
		return false;
	uint64_t own_start = code_start.value - page->code.from, bias = page->address - own_start;
	for (uint64_t at = page->code.from; at < page->code.from + page->code.size; at++) {
		if (page->in_memory[at] == page->in_file[at] || is_breakpoint(elf, page->in_memory, at))
			continue;
		struct address_range function = function_around(
			elf, own_start + at, (struct address_range){ own_start, own_start + CODE_PAGE_SIZE });
		uint64_t before = MIN(own_start + at - function.start, page->address + at - range->start);
		uint64_t after = MIN(function.end - (own_start + at), range->end - (page->address + at));
		uint64_t here = own_start + at + bias;
		if (!array_append(changed, (struct address_range){ here - before, here + after }))
			return false;
		at += MAX(after, UINT64_C(1)) - 1;
	}
	return true;
}

static bool keep_state(void *context, uint64_t address, enum page_state state)
{
	(void)address;
	*(enum page_state *)context = state;
	return false;
}

bool examine_page(struct examination *examination, const struct code_range *range, uint64_t address,
		  const uint8_t *bytes, address_ranges *changed)
{
	const struct live_mapping *mapping = mapping_at(examination, address);
	if (!mapping)
		return false;
	struct page_versions page = { .address = address,
				      .offset = range->offset + (address - range->start),
				      .in_memory = bytes };
	page.code = page_hashes_at(range->file->hashes, page.offset);
	bool is_in_place = mapping->key.inode == range->file->key.inode &&
			   mapping->offset + (address - mapping->start) == page.offset;
	if (is_in_place || range->is_copy) {
		open_file(examination, range->file, *mapping);
		bool has_file = read_file_page(examination, page.offset, page.in_file);
		bool is_file_intact = has_file && hashed_page_matches(&page.code, page.in_file);
		if (bytes && is_file_intact && list_changed_functions(examination, range, &page, changed))
			return true;
		/* A page that has not been written to shows its file. */
		enum page_state state = PAGE_ABSENT;
		live_visit_pages(examination->pagemap, address, address + CODE_PAGE_SIZE, keep_state, &state);
		if (!bytes && (range->is_copy || (state != PAGE_PRIVATE && (is_file_intact || !has_file))))
			return state == PAGE_SHARED;
	}
	return array_append(changed, (struct address_range){ address, address + CODE_PAGE_SIZE });
}
