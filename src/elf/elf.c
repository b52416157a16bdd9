#include "elf/elf.h"

#include <libdeflate.h>

#include "elf/compression.h"
#include "elf/loaded_section.h"
#include "elf/notes.h"

enum {
	/* Linkers leave discarded code at zero, so a relocatable file's layout starts above it. */
	RELOCATABLE_BASE = 0x10000,
	/* Keeps the end of one section from being the start of the next. */
	RELOCATABLE_GAP = 0x100,
};

struct table {
	uint64_t offset;
	uint64_t count;
	uint16_t entry_size;
};

struct tables {
	struct table segments;
	struct table sections;
	uint32_t section_names;
};

static bool has_text_at(struct span bytes, size_t offset, const char *text)
{
	return span_starts_with(span_after(bytes, offset), text);
}

static struct symv_error *error_not_elf(struct span bytes, const char *name)
{
	static const struct {
		size_t offset;
		const char *magic;
	} boot_images[] = {
		{ 0x202, "HdrS" }, { 0x38, "ARM\x64" }, { 0x38, "RSC\x05" }, { 0x24, "\x18\x28\x6f\x01" },
		{ 4, "zimg" },
	};
	if (bytes.size == 0)
		return error_new(SYMV_ERROR_INVALID, "%s: the file is empty", name);
	for (size_t i = 0; i < ARRAY_SIZE(boot_images); i++)
		if (has_text_at(bytes, boot_images[i].offset, boot_images[i].magic))
			return error_new(SYMV_ERROR_INVALID,
					 "%s: a compressed boot image, which has no symbols; use the uncompressed "
					 "vmlinux from the kernel's build folder or its debug package",
					 name);
	if (compression_of(bytes) != COMPRESSION_NONE)
		return error_new(SYMV_ERROR_INVALID,
				 "%s: compressed data, not an ELF file; unpack it, or for a boot image use the vmlinux "
				 "from the kernel's debug package",
				 name);
	return error_new(SYMV_ERROR_INVALID, "%s: not an ELF file", name);
}

static struct symv_error *error_cut(const struct elf *elf, const char *part)
{
	return error_new(SYMV_ERROR_CORRUPT, "%s: the ELF file is cut or damaged: its %zu bytes do not hold its %s",
			 elf->name, elf->bytes.size, part);
}

static struct symv_error *read_header(struct elf *elf, struct tables *ret)
{
	if (!elf_has_magic(elf->bytes))
		return error_not_elf(elf->bytes, elf->name);
	if (elf->bytes.size < EI_NIDENT)
		return error_cut(elf, "header");
	uint8_t class = elf->bytes.data[EI_CLASS], order = elf->bytes.data[EI_DATA];
	if ((class != ELFCLASS32 && class != ELFCLASS64) || (order != ELFDATA2LSB && order != ELFDATA2MSB))
		return error_corrupt(elf->name, EI_CLASS, "unknown ELF class or byte order");
	elf->is_64 = class == ELFCLASS64;
	elf->big_endian = order == ELFDATA2MSB;

	size_t word = elf_word_size(elf);
	struct cursor c = elf_cursor(elf, elf->bytes);
	cursor_skip(&c, EI_NIDENT);
	elf->type = cursor_u16(&c);
	elf->machine = cursor_u16(&c);
	cursor_skip(&c, sizeof(uint32_t)); /* the version */
	elf->entry = cursor_uint(&c, word);
	ret->segments.offset = cursor_uint(&c, word);
	ret->sections.offset = cursor_uint(&c, word);
	elf->flags = cursor_u32(&c);
	cursor_skip(&c, sizeof(uint16_t)); /* the header's size */
	ret->segments.entry_size = cursor_u16(&c);
	ret->segments.count = cursor_u16(&c);
	ret->sections.entry_size = cursor_u16(&c);
	ret->sections.count = cursor_u16(&c);
	ret->section_names = cursor_u16(&c);
	elf->headers_end = cursor_offset(&c);
	return cursor_failed(&c) ? error_cut(elf, "header") : NULL;
}

static bool table_fits(const struct elf *elf, const struct table *table, size_t least_entry_size)
{
	return table->entry_size >= least_entry_size && table->offset <= elf->bytes.size &&
	       table->count <= (elf->bytes.size - table->offset) / table->entry_size;
}

static struct cursor table_entry(const struct elf *elf, const struct table *table, size_t index)
{
	struct cursor c = elf_cursor(elf, elf->bytes);
	cursor_seek(&c, table->offset + index * table->entry_size);
	return c;
}

static struct elf_section read_section(const struct elf *elf, const struct table *table, size_t index,
				       struct span names)
{
	size_t word = elf_word_size(elf);
	struct cursor c = table_entry(elf, table, index);
	struct elf_section section = { .name = span_string_at(names, cursor_u32(&c)) ?: "" };
	section.type = cursor_u32(&c);
	section.flags = cursor_uint(&c, word);
	section.address = cursor_uint(&c, word);
	section.offset = cursor_uint(&c, word);
	section.size = cursor_uint(&c, word);
	section.link = cursor_u32(&c);
	section.info = cursor_u32(&c);
	section.alignment = cursor_uint(&c, word);
	section.entry_size = cursor_uint(&c, word);
	return section;
}

/* Numbers that do not fit the header are in the null section. */
static void read_extended_numbers(const struct elf *elf, struct tables *tables)
{
	if (tables->sections.offset == 0) {
		tables->sections.count = 0;
		return;
	}
	struct elf_section first = read_section(elf, &tables->sections, 0, span_of(NULL, 0));
	if (tables->sections.count == 0)
		tables->sections.count = MAX(first.size, 1);
	if (tables->section_names == SHN_XINDEX)
		tables->section_names = first.link;
	if (tables->segments.count == PN_XNUM && first.info)
		tables->segments.count = first.info;
}

static bool is_code(const struct elf_section *section)
{
	return (section->flags & (SHF_ALLOC | SHF_EXECINSTR)) == (SHF_ALLOC | SHF_EXECINSTR);
}

static struct symv_error *read_sections(struct elf *elf, const struct tables *tables)
{
	size_t count = (size_t)tables->sections.count;
	elf->sections = calloc(count, sizeof(*elf->sections));
	elf->loaded = calloc(count, sizeof(*elf->loaded));
	if (!elf->sections || !elf->loaded)
		return error_no_memory();
	elf->section_count = count;

	struct span names = { 0 };
	if (tables->section_names < count) {
		struct elf_section section = read_section(elf, &tables->sections, tables->section_names, names);
		names = elf_section_strings(elf, &section);
	}
	bool has_code = false, lacks_code = false;
	for (size_t i = 0; i < count; i++) {
		struct elf_section *section = &elf->sections[i];
		*section = read_section(elf, &tables->sections, i, names);
		if (is_code(section))
			*(section->type == SHT_NOBITS ? &lacks_code : &has_code) = true;
	}
	elf->debug_only = lacks_code && !has_code;
	return NULL;
}

static uint64_t place_sections(struct elf *elf, bool code, uint64_t next)
{
	for (size_t i = 0; i < elf->section_count; i++) {
		struct elf_section *section = &elf->sections[i];
		if (!(section->flags & SHF_ALLOC) || is_code(section) != code)
			continue;
		section->address = next;
		next += (MIN(section->size, UINT32_MAX) / RELOCATABLE_GAP + 1) * RELOCATABLE_GAP;
	}
	return next;
}

/* Told by its links, so that an unknown kind is refused later, and not passed over. */
static bool holds_relocations(const struct elf *elf, const struct elf_section *section)
{
	bool uses_symbols = section->link < elf->section_count && elf->sections[section->link].type == SHT_SYMTAB;
	return section->info && section->info < elf->section_count &&
	       (section->type == SHT_RELA || section->type == SHT_REL || (uses_symbols && section->type != SHT_GROUP));
}

static void lay_out_relocatable(struct elf *elf)
{
	for (size_t i = 0; i < elf->section_count; i++) {
		struct elf_section *section = &elf->sections[i];
		section->address = 0;
		if (!holds_relocations(elf, section) || (elf->sections[section->info].flags & SHF_ALLOC))
			continue;
		struct loaded_section *target = &elf->loaded[section->info];
		target->has_more_relocations = target->relocations;
		target->relocations = section;
	}
	place_sections(elf, false, place_sections(elf, true, RELOCATABLE_BASE));
}

static struct elf_segment read_segment(const struct elf *elf, const struct table *table, size_t index)
{
	size_t word = elf_word_size(elf);
	struct cursor c = table_entry(elf, table, index);
	struct elf_segment segment = { .type = cursor_u32(&c) };
	if (elf->is_64)
		segment.flags = cursor_u32(&c);
	segment.offset = cursor_uint(&c, word);
	segment.address = cursor_uint(&c, word);
	segment.physical_address = cursor_uint(&c, word);
	segment.file_size = cursor_uint(&c, word);
	segment.memory_size = cursor_uint(&c, word);
	if (!elf->is_64)
		segment.flags = cursor_u32(&c);
	segment.alignment = cursor_uint(&c, word);
	return segment;
}

static struct symv_error *read_segments(struct elf *elf, const struct table *table)
{
	size_t count = (size_t)table->count;
	elf->segments = calloc(count, sizeof(*elf->segments));
	elf->code_segments = calloc(count, sizeof(*elf->code_segments));
	if (!elf->segments || !elf->code_segments)
		return error_no_memory();
	elf->segment_count = count;
	for (size_t i = 0; i < count; i++) {
		struct elf_segment segment = elf->segments[i] = read_segment(elf, table, i);
		if (segment.type == PT_LOAD && (segment.flags & PF_X) && segment.file_size && !elf->debug_only)
			elf->code_segments[elf->code_segment_count++] =
				(struct code_segment){ { segment.offset }, { segment.address }, segment.file_size };
	}
	if (table->offset == elf->headers_end)
		elf->headers_end += count * table->entry_size;
	return NULL;
}

static struct span find_build_id(const struct elf *elf)
{
	/* Notes can overlap, so the bytes searched are capped at twice the file's. */
	uint64_t budget = 2 * (uint64_t)elf->bytes.size;
	struct span id = { 0 };
	for (size_t i = 0; i < elf->section_count + elf->segment_count && !id.size; i++) {
		struct span notes = { 0 };
		if (i < elf->section_count) {
			if (elf->sections[i].type == SHT_NOTE)
				notes = elf_section_raw(elf, &elf->sections[i]);
		} else if (!elf->debug_only) {
			notes = elf_segment_notes(elf, &elf->segments[i - elf->section_count]);
		}
		if (notes.size > budget)
			break;
		budget -= notes.size;
		id = notes_build_id(notes, elf->big_endian);
	}
	return id;
}

static bool holds_its_code(const struct elf *elf)
{
	struct span bytes;
	for (size_t i = 0; i < elf->code_segment_count; i++)
		if (!span_slice(elf->bytes, elf->code_segments[i].offset.value, elf->code_segments[i].size, &bytes))
			return false;
	return true;
}

static struct symv_error *parse(struct elf *elf, bool lenient)
{
	struct tables tables = { 0 };
	TRY(read_header(elf, &tables));
	read_extended_numbers(elf, &tables);
	bool has_segments = table_fits(elf, &tables.segments, elf->is_64 ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr));
	bool has_sections = table_fits(elf, &tables.sections, elf->is_64 ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
	if (!lenient && tables.segments.count && !has_segments)
		return error_cut(elf, "program headers");
	if (!lenient && tables.sections.count && !has_sections)
		return error_cut(elf, "section headers");
	if (tables.sections.count && has_sections)
		TRY(read_sections(elf, &tables));
	if (tables.segments.count && has_segments)
		TRY(read_segments(elf, &tables.segments));
	if (!lenient && !elf->section_count && elf->type != ET_CORE && !holds_its_code(elf))
		return error_cut(elf, "code");
	if (elf->type == ET_REL)
		lay_out_relocatable(elf);
	elf->build_id = find_build_id(elf);
	return NULL;
}

static struct symv_error *create(struct blob *blob, const char *name, bool lenient, struct elf **ret)
{
	auto_elf struct elf *elf = calloc(1, sizeof(*elf));
	if (!elf)
		return error_no_memory();
	elf->references = 1;
	elf->blob = blob_ref(blob);
	elf->bytes = blob_bytes(blob);
	elf->name = strdup(name);
	if (!elf->name)
		return error_no_memory();
	TRY(parse(elf, lenient));
	*ret = take_ptr(elf);
	return NULL;
}

struct symv_error *elf_create(struct blob *blob, const char *name, struct elf **ret)
{
	return create(blob, name, false, ret);
}

struct symv_error *elf_create_lenient(struct blob *blob, const char *name, struct elf **ret)
{
	return create(blob, name, true, ret);
}

struct elf *elf_ref(struct elf *elf)
{
	if (elf)
		atomic_fetch_add(&elf->references, 1);
	return elf;
}

void elf_unref(struct elf *elf)
{
	if (!elf || atomic_fetch_sub(&elf->references, 1) > 1)
		return;
	for (size_t i = 0; i < elf->section_count; i++)
		blob_unref(elf->loaded[i].contents);
	free(elf->loaded);
	free(elf->sections);
	free(elf->code_segments);
	free(elf->segments);
	blob_unref(elf->blob);
	free(elf->name);
	free(elf);
}

static struct symv_error *digest_code(const struct elf *elf, struct digest *ret)
{
	if (!elf->code_segment_count || !holds_its_code(elf))
		return NULL;
	struct digester *digester = digester_create();
	if (!digester)
		return error_no_memory();
	/* Segments that overlap cannot make this read more than the file's size. */
	size_t budget = elf->bytes.size;
	for (size_t i = 0; i < elf->code_segment_count; i++) {
		const struct code_segment *segment = &elf->code_segments[i];
		/* The first segment can hold the headers, which strip rewrites. */
		struct span code = span_after(span_head(elf->bytes, segment->offset.value + segment->size),
					      MAX(segment->offset.value, elf->headers_end));
		code = span_head(code, budget);
		budget -= code.size;
		digester_add(digester, code);
	}
	*ret = digester_result(digester);
	digester_destroy(digester);
	return NULL;
}

struct symv_error *elf_code_digest(const struct elf *shared, struct digest *ret)
{
	struct elf *elf = (struct elf *)shared;
	hold_lock(&elf->digest_lock);
	if (!digest_known(&elf->code_digest))
		TRY(digest_code(elf, &elf->code_digest));
	*ret = elf->code_digest;
	return NULL;
}

struct span elf_bytes_at(const struct elf *elf, elf_vaddr address)
{
	const struct elf_section *section = elf_section_at(elf, address);
	if (section)
		return span_after(elf_section_raw(elf, section), address.value - section->address);
	for (size_t i = 0; i < elf->segment_count && !elf->section_count; i++) {
		const struct elf_segment *segment = &elf->segments[i];
		struct span bytes;
		if (segment->type == PT_LOAD && address.value - segment->address < segment->file_size &&
		    span_slice(elf->bytes, segment->offset, segment->file_size, &bytes))
			return span_after(bytes, address.value - segment->address);
	}
	return span_of(NULL, 0);
}

bool elf_debuglink(const struct elf *elf, const char **ret_name, uint32_t *ret_crc)
{
	struct cursor c = elf_cursor(elf, elf_section_raw(elf, elf_section_named(elf, ".gnu_debuglink")));
	*ret_name = cursor_string(&c);
	cursor_skip(&c, -cursor_offset(&c) % sizeof(*ret_crc));
	*ret_crc = cursor_u32(&c);
	return !cursor_failed(&c) && **ret_name;
}

uint32_t elf_debuglink_crc(const struct elf *elf)
{
	return libdeflate_crc32(0, elf->bytes.data, elf->bytes.size);
}

bool elf_debugaltlink(const struct elf *elf, const char **ret_path, struct span *ret_build_id)
{
	struct cursor c = elf_cursor(elf, elf_section_raw(elf, elf_section_named(elf, ".gnu_debugaltlink")));
	*ret_path = cursor_string(&c);
	*ret_build_id = cursor_rest(&c);
	return !cursor_failed(&c) && ret_build_id->size;
}
