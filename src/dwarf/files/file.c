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

static struct debug_file *allocate(struct elf *elf, struct loss_log *losses)
{
	struct debug_file *file = calloc(1, sizeof(*file));
	if (file)
		*file = (struct debug_file){ elf_ref(elf), losses };
	return file;
}

struct symv_error *debug_file_create(struct elf *elf, bool split, struct loss_log *losses, struct debug_file **ret)
{
	struct debug_file *file = *ret = allocate(elf, losses);
	if (!file)
		return error_no_memory();
	const char *const *names = split ? split_section_names : section_names;
	for (size_t i = 0; i < (split ? SPLIT_SECTION_COUNT : SECTION_COUNT); i++) {
		file->headers[i] = i == SECTION_INFO ? last_named(elf, names[i]) : elf_section_named(elf, names[i]);
		file->sizes[i] = elf_section_data_size(elf, file->headers[i]);
	}
	return NULL;
}

struct symv_error *debug_file_load(struct debug_file *file, unsigned int wanted, unsigned int threads)
{
	wanted &= ~file->loaded;
	if (!wanted)
		return NULL;
	const struct elf_section *headers[SECTION_COUNT];
	for (size_t i = 0; i < SECTION_COUNT; i++)
		headers[i] = wanted >> i & 1 ? file->headers[i] : NULL;
	elf_sections_preload(file->elf, headers, SECTION_COUNT, threads);
	for (size_t i = 0; i < SECTION_COUNT; i++) {
		if (!headers[i])
			continue;
		struct span *bytes = &file->sections[i];
		TRY(loss_note(file->losses, 0, elf_section_data(file->elf, headers[i], bytes)));
		/* A table that ends in a NUL makes every lookup in it a single comparison. */
		while ((i == SECTION_STR || i == SECTION_LINE_STR) && bytes->size && bytes->data[bytes->size - 1])
			bytes->size--;
	}
	file->loaded |= wanted;
	return NULL;
}

struct symv_error *debug_file_copy(const struct debug_file *file, struct debug_file **ret)
{
	*ret = allocate(file->elf, file->losses);
	if (!*ret)
		return error_no_memory();
	(*ret)->loaded = file->loaded;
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
	TRY(debug_file_load(file, 1U << SECTION_INFO, 1));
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
