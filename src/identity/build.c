#include "elf/elf.h"
#include "identity/identity.h"

enum identity identity_of_build_ids(struct span a, struct span b)
{
	static const uint8_t zeros[20];
	struct span shorter = a.size < b.size ? a : b;
	struct span longer = a.size < b.size ? b : a;
	struct span padding = span_after(longer, shorter.size);
	bool only_padding_follows = padding.size == 0 ||
				    (longer.size == sizeof(zeros) && span_equal(padding, span_of(zeros, padding.size)));
	return identity_from(shorter.size,
			     only_padding_follows && span_equal(shorter, span_head(longer, shorter.size)));
}

enum identity identity_of_digests(const struct digest *a, const struct digest *b)
{
	return identity_from(digest_known(a) && digest_known(b), digest_equal(a, b));
}

enum identity identity_of_captured_files(const struct object_info *a, const struct object_info *b)
{
	if (!build_id_matches(a->build_id, b->build_id))
		return identity_of_digests(&a->content_digest, &b->content_digest);
	return identity_from(digest_known(&a->code_digest) == digest_known(&b->code_digest),
			     digest_equal(&a->code_digest, &b->code_digest));
}

static enum identity compare_without_build_id(const struct wanted_build *wanted, const struct elf *file)
{
	const char *name;
	uint32_t crc;
	bool has_link = wanted->code && elf_debuglink(wanted->code, &name, &crc);
	if (has_link && crc == elf_debuglink_crc(file))
		return IDENTITY_SAME;
	if (!digest_known(&wanted->content_digest))
		return has_link ? IDENTITY_DIFFERENT : IDENTITY_UNKNOWN;
	struct digest content = digest_of(file->bytes);
	return identity_of_digests(&content, &wanted->content_digest);
}

/* A build ID can be set by hand, so two programs can share one. */
static bool layouts_agree(const struct elf *a, const struct elf *b)
{
	const struct elf_section *a_text = elf_section_named(a, ".text"), *b_text = elf_section_named(b, ".text");
	return a->machine == b->machine &&
	       (!a_text || !b_text || (a_text->address == b_text->address && a_text->size == b_text->size));
}

struct page_range {
	uint64_t start;
	uint64_t end;
};

static struct page_range pages_of(uint64_t start, uint64_t size, uint64_t page_size)
{
	return (struct page_range){ start & -page_size, (start + size + page_size - 1) & -page_size };
}

static bool holds(struct page_range outer, struct page_range inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

/* A loader maps a whole segment, or all of them at once, and a process may then change a part of one. */
static bool could_be_mapped(const struct elf *file, struct page_range mapping, uint64_t page_size)
{
	bool straddles_code = false;
	for (size_t i = 0; i < file->segment_count; i++) {
		const struct elf_segment *segment = &file->segments[i];
		struct page_range pages = pages_of(segment->offset, segment->file_size, page_size);
		if (segment->type != PT_LOAD || pages.end <= mapping.start || mapping.end <= pages.start)
			continue;
		if (holds(pages, mapping) && holds(mapping, pages))
			return true;
		straddles_code |= (segment->flags & PF_X) && !holds(pages, mapping) && !holds(mapping, pages);
	}
	return !straddles_code;
}

static bool has_code_in(const struct elf *debug_file, const struct code_segment *segment)
{
	for (size_t i = 0; i < debug_file->section_count; i++) {
		const struct elf_section *section = &debug_file->sections[i];
		if ((section->flags & SHF_EXECINSTR) && section->address - segment->address.value < segment->size)
			return true;
	}
	return false;
}

/* Tools that rewrite a program keep its build ID. patchelf shifts its code in the file, and optimizers add a segment.
 */
static bool fits_mapping(const struct object_info *mapped, const struct elf *file)
{
	enum {
		SMALLEST_PAGE = 4 << 10,
		LARGEST_PAGE = 64 << 10,
	};
	for (size_t i = 0; file->debug_only && i < mapped->segment_count; i++)
		if (!has_code_in(file, &mapped->segments[i]))
			return false;
	if (file->debug_only || !mapped->widest_mapping.size)
		return true;
	struct page_range mapping =
		pages_of(mapped->widest_mapping.offset.value, mapped->widest_mapping.size, SMALLEST_PAGE);
	uint64_t largest = file->machine == EM_X86_64 || file->machine == EM_386 ? SMALLEST_PAGE : LARGEST_PAGE;
	for (uint64_t page_size = SMALLEST_PAGE; page_size <= largest; page_size *= 4)
		if ((mapping.start | mapping.end) % page_size == 0 && could_be_mapped(file, mapping, page_size))
			return true;
	return false;
}

/* A vDSO has the kernel's table of instructions to patch for the CPU, so what runs is not what its file holds. */
static bool is_patched_at_boot(const struct elf *file)
{
	return elf_section_named(file, ".altinstructions") || elf_section_named(file, ".alternative") ||
	       elf_section_named(file, "__ftr_fixup");
}

struct symv_error *identity_of_elf(const struct wanted_build *wanted, const struct elf *file, enum identity *ret)
{
	*ret = identity_of_build_ids(wanted->build_id, file->build_id);
	if (*ret == IDENTITY_UNKNOWN) {
		*ret = compare_without_build_id(wanted, file);
		return NULL;
	}
	if ((wanted->code && !layouts_agree(wanted->code, file)) ||
	    (wanted->mapped && !fits_mapping(wanted->mapped, file)))
		*ret = IDENTITY_DIFFERENT;
	if (*ret == IDENTITY_DIFFERENT || !file->code_segment_count || is_patched_at_boot(file))
		return NULL;
	struct digest expected = wanted->code_digest, actual;
	if (wanted->code && !digest_known(&expected))
		TRY(elf_code_digest(wanted->code, &expected));
	if (digest_known(&expected)) {
		TRY(elf_code_digest(file, &actual));
		*ret = identity_of_digests(&expected, &actual);
	}
	return NULL;
}
