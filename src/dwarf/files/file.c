#include "dwarf/files/file.h"

#include "dwarf/entries/form.h"

/* Listing units gives back the pages behind it in steps of this size. */
enum {
	RELEASE_STEP = 16 << 20
};

static const char *const section_names[SECTION_COUNT] = {
	[SECTION_INFO] = ".debug_info",         [SECTION_ABBREV] = ".debug_abbrev",
	[SECTION_STR] = ".debug_str",           [SECTION_STR_OFFSETS] = ".debug_str_offsets",
	[SECTION_RNGLISTS] = ".debug_rnglists", [SECTION_LINE] = ".debug_line",
	[SECTION_LINE_STR] = ".debug_line_str", [SECTION_ADDR] = ".debug_addr",
	[SECTION_RANGES] = ".debug_ranges",     [SECTION_ARANGES] = ".debug_aranges",
};

static const char *const split_section_names[SPLIT_SECTION_COUNT] = {
	[SECTION_INFO] = ".debug_info.dwo",         [SECTION_ABBREV] = ".debug_abbrev.dwo",
	[SECTION_STR] = ".debug_str.dwo",           [SECTION_STR_OFFSETS] = ".debug_str_offsets.dwo",
	[SECTION_RNGLISTS] = ".debug_rnglists.dwo",
};

/* In an unlinked file, each type unit can have a section of the same name, ahead of the one with the code. */
static const struct elf_section *last_named(const struct elf *elf, const char *name)
{
	const struct elf_section *section = elf_section_named(elf, name);
	for (size_t i = elf->section_count; section && i-- > 0;)
		if (!(elf->sections[i].flags & SHF_GROUP) && strcmp(elf->sections[i].name, section->name) == 0)
			return &elf->sections[i];
	return section;
}

static struct debug_file *allocate(struct elf *elf)
{
	struct debug_file *file = calloc(1, sizeof(*file));
	if (file)
		file->elf = elf_ref(elf);
	return file;
}

struct symv_error *debug_file_create(struct elf *elf, bool split, unsigned int threads, struct loss_log *losses,
				     struct debug_file **ret)
{
	auto_debug_file struct debug_file *file = allocate(elf);
	if (!file)
		return error_no_memory();
	const char *const *names = split ? split_section_names : section_names;
	size_t count = split ? SPLIT_SECTION_COUNT : SECTION_COUNT;
	const struct elf_section *sections[SECTION_COUNT];
	for (size_t i = 0; i < count; i++)
		sections[i] = i == SECTION_INFO ? last_named(elf, names[i]) : elf_section_named(elf, names[i]);
	elf_sections_preload(elf, sections, count, threads);
	for (size_t i = 0; i < count; i++) {
		TRY(loss_note(losses, 0, elf_section_data(elf, sections[i], &file->sections[i])));
		file->compressed_size += elf_section_is_compressed(sections[i]) ? sections[i]->size : 0;
	}
	/* A table that ends in a NUL makes every lookup in it a single comparison. */
	for (size_t i = 0; i < count; i++) {
		struct span *table = &file->sections[i];
		while ((i == SECTION_STR || i == SECTION_LINE_STR) && table->size && table->data[table->size - 1])
			table->size--;
	}
	*ret = take_ptr(file);
	return NULL;
}

struct symv_error *debug_file_copy(const struct debug_file *file, struct debug_file **ret)
{
	*ret = allocate(file->elf);
	if (!*ret)
		return error_no_memory();
	memcpy((*ret)->sections, file->sections, sizeof(file->sections));
	return NULL;
}

void debug_file_destroy(struct debug_file *file)
{
	if (!file)
		return;
	elf_unref(file->elf);
	free(file->unit_offsets.items);
	free(file);
}

struct symv_error *debug_file_list_units(struct debug_file *file)
{
	if (file->listed)
		return NULL;
	hold_lock(&file->lock);
	if (file->listed)
		return NULL;
	file->unit_offsets.count = 0;
	struct cursor c = debug_file_cursor(file, SECTION_INFO, 0);
	for (const uint8_t *released = c.next; cursor_remaining(&c);) {
		size_t offset = cursor_offset(&c);
		uint8_t offset_size;
		uint64_t length = read_initial_length(&c, &offset_size);
		/* Zeros are padding. A unit whose length is bad is listed, so that reading it reports the damage. */
		if (length && !array_append(&file->unit_offsets, offset))
			return error_no_memory();
		cursor_skip(&c, length);
		if (c.next - released >= RELEASE_STEP) {
			blob_release_pages(file->elf->blob, span_of(released, (size_t)(c.next - released)));
			released = c.next;
		}
	}
	file->listed = true;
	return NULL;
}
