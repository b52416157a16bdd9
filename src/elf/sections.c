#include "base/containers/sort.h"
#include "base/threads/parallel.h"
#include "elf/elf.h"
#include "elf/inflater.h"
#include "elf/loaded_section.h"

enum {
	/* ELFCOMPRESS_ZSTD, which older C libraries lack. */
	COMPRESS_TYPE_ZSTD = 2,
	/* Less than this inflates faster than a thread starts. */
	PARALLEL_INFLATE_SIZE = 32 << 10,
};

static bool has_legacy_name(const struct elf_section *section)
{
	return strncmp(section->name, ".zdebug_", strlen(".zdebug_")) == 0;
}

const struct elf_section *elf_section_named(const struct elf *elf, const char *name)
{
	for (size_t i = 0; i < elf->section_count; i++) {
		const struct elf_section *section = &elf->sections[i];
		if (strcmp(section->name, name) == 0 ||
		    (has_legacy_name(section) && name[0] == '.' && strcmp(section->name + 2, name + 1) == 0))
			return section;
	}
	return NULL;
}

const struct elf_section *elf_section_of_type(const struct elf *elf, uint32_t type)
{
	for (size_t i = 0; i < elf->section_count; i++)
		if (elf->sections[i].type == type)
			return &elf->sections[i];
	return NULL;
}

const struct elf_section *elf_section_at(const struct elf *elf, elf_vaddr address)
{
	for (size_t i = 0; i < elf->section_count; i++) {
		const struct elf_section *section = &elf->sections[i];
		if ((section->flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
		    address.value - section->address < section->size)
			return section;
	}
	return NULL;
}

bool elf_section_has_bytes(const struct elf_section *section)
{
	return section && section->size && section->type != SHT_NOBITS && section->type != SHT_NULL;
}

bool elf_section_is_compressed(const struct elf_section *section)
{
	return elf_section_has_bytes(section) && ((section->flags & SHF_COMPRESSED) || has_legacy_name(section));
}

bool elf_section_is_plt(const struct elf_section *section)
{
	struct span name = span_of(section->name, strnlen(section->name, sizeof(".iplt")));
	return (section->flags & SHF_EXECINSTR) &&
	       (span_is(name, ".plt") || span_starts_with(name, ".plt.") || span_is(name, ".iplt"));
}

bool elf_has_dwarf(const struct elf *elf)
{
	return elf_section_has_bytes(elf_section_named(elf, ".debug_info")) ||
	       elf_section_has_bytes(elf_section_named(elf, ".debug_line"));
}

bool elf_is_from_gold(const struct elf *elf)
{
	return elf_section_named(elf, ".note.gnu.gold-version");
}

/* lld signs .comment, after any vendor's name. */
static bool is_from_lld_before_11(const struct elf *elf)
{
	static const char mark[] = "LLD ";
	struct span comment = elf_section_raw(elf, elf_section_named(elf, ".comment"));
	const uint8_t *found = comment.size ? memmem(comment.data, comment.size, mark, strlen(mark)) : NULL;
	if (!found)
		return false;
	struct span version = span_after(comment, (size_t)(found - comment.data) + strlen(mark));
	return span_starts_with(version, "10.") || span_starts_with(span_after(version, 1), ".");
}

bool elf_keeps_discarded_offsets(const struct elf *elf)
{
	return elf_is_from_gold(elf) || is_from_lld_before_11(elf);
}

struct span elf_section_raw(const struct elf *elf, const struct elf_section *section)
{
	struct span bytes;
	if (elf_section_has_bytes(section) && span_slice(elf->bytes, section->offset, section->size, &bytes))
		return bytes;
	return span_of(NULL, 0);
}

struct span elf_section_strings(const struct elf *elf, const struct elf_section *section)
{
	struct span table = elf_section_raw(elf, section);
	const uint8_t *last = table.size ? memrchr(table.data, 0, table.size) : NULL;
	return span_head(table, last ? (size_t)(last - table.data) + 1 : 0);
}

/* A section's bytes without their compression header. */
struct stored_section {
	enum compression compression;
	struct span payload;
	uint64_t size;
};

static struct symv_error *read_compression_header(const struct elf *elf, const struct elf_section *section,
						  struct stored_section *ret)
{
	struct span raw = elf_section_raw(elf, section);
	struct cursor c = elf_cursor(elf, raw);
	*ret = (struct stored_section){ .size = raw.size };
	if (section->flags & SHF_COMPRESSED) {
		uint32_t type = cursor_u32(&c);
		if (type != ELFCOMPRESS_ZLIB && type != COMPRESS_TYPE_ZSTD)
			return error_new(SYMV_ERROR_UNSUPPORTED, "unknown compression type %u", type);
		ret->compression = type == ELFCOMPRESS_ZLIB ? COMPRESSION_ZLIB : COMPRESSION_ZSTD;
		cursor_skip(&c, elf_word_size(elf) - sizeof(type));
		ret->size = cursor_uint(&c, elf_word_size(elf));
		cursor_skip(&c, elf_word_size(elf)); /* the alignment */
	} else if (has_legacy_name(section) && span_starts_with(raw, "ZLIB")) {
		c = cursor_over_endian(span_after(raw, strlen("ZLIB")), true);
		ret->compression = COMPRESSION_ZLIB;
		ret->size = cursor_u64(&c);
	}
	ret->payload = cursor_rest(&c);
	if (cursor_failed(&c))
		return error_new(SYMV_ERROR_CORRUPT, "its compression header is cut");
	if (ret->size > inflate_limit(raw.size))
		return error_inflate_limit();
	return NULL;
}

static struct symv_error *load(const struct elf *elf, const struct elf_section *section, struct loaded_section *loaded)
{
	struct stored_section stored;
	TRY(read_compression_header(elf, section, &stored));
	auto_blob struct blob *contents = NULL;
	uint8_t *data;
	TRY(blob_allocate((size_t)stored.size, &data, &contents));
	TRY(inflate_exactly(stored.compression, stored.payload, data, (size_t)stored.size));
	blob_release_pages(elf->blob, stored.payload);
	if (loaded->has_more_relocations)
		return error_new(SYMV_ERROR_UNSUPPORTED, "it has several sections of relocations");
	if (loaded->relocations)
		TRY(elf_relocate(elf, loaded->relocations, data, (size_t)stored.size));
	loaded->contents = take_ptr(contents);
	return NULL;
}

struct symv_error *elf_section_data(const struct elf *elf, const struct elf_section *section, struct span *ret)
{
	*ret = elf_section_raw(elf, section);
	if (!elf_section_has_bytes(section))
		return NULL;
	if (!ret->size)
		return error_corrupt(elf->name, section->offset, "section %s runs past the end of the file",
				     section->name);
	struct loaded_section *loaded = &elf->loaded[section - elf->sections];
	if (!elf_section_is_compressed(section) && !loaded->relocations)
		return NULL;

	hold_lock(&loaded->lock);
	struct symv_error *err = loaded->contents ? NULL : load(elf, section, loaded);
	*ret = blob_bytes(loaded->contents);
	return err ? error_context(err, "%s: section %s", elf->name, section->name) : NULL;
}

struct preload {
	const struct elf *elf;
	struct keyed *order; /* section indexes */
};

static struct symv_error *preload_one(void *context, size_t index, __attribute__((unused)) unsigned int worker)
{
	const struct preload *preload = context;
	struct span data;
	symv_error_destroy(elf_section_data(preload->elf, &preload->elf->sections[preload->order[index].value], &data));
	return NULL;
}

static bool is_loaded(struct loaded_section *loaded)
{
	hold_lock(&loaded->lock);
	return loaded->contents;
}

uint64_t elf_section_data_size(const struct elf *elf, const struct elf_section *section)
{
	if (!elf_section_is_compressed(section))
		return elf_section_raw(elf, section).size;
	struct stored_section stored;
	auto_error struct symv_error *err = read_compression_header(elf, section, &stored);
	return err ? 0 : stored.size;
}

struct symv_error *elf_section_inflater(const struct elf *elf, const struct elf_section *section, struct inflater **ret)
{
	*ret = NULL;
	if (!elf_section_is_compressed(section))
		return NULL;
	struct loaded_section *loaded = &elf->loaded[section - elf->sections];
	struct stored_section stored;
	auto_error struct symv_error *err = read_compression_header(elf, section, &stored);
	if (err || loaded->relocations || is_loaded(loaded))
		return NULL;
	return inflater_create(stored.compression, stored.payload, ret);
}

void elf_sections_preload(const struct elf *elf, const struct elf_section *const *sections, size_t count,
			  unsigned int threads)
{
	auto_free struct keyed *order = calloc(count + 1, sizeof(*order));
	size_t pending = 0;
	unsigned int large = 0;
	for (size_t i = 0; order && i < count; i++) {
		if (!elf_section_is_compressed(sections[i]) || is_loaded(&elf->loaded[sections[i] - elf->sections]))
			continue;
		order[pending++] = (struct keyed){ ~sections[i]->size, (uint64_t)(sections[i] - elf->sections) };
		large += sections[i]->size >= PARALLEL_INFLATE_SIZE;
	}
	if (large > 1 && sort_keyed(order, pending))
		symv_error_destroy(
			parallel_for(MIN(threads, large), pending, preload_one, &(struct preload){ elf, order }));
}
