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

struct symv_error *identity_of_elf(const struct wanted_build *wanted, const struct elf *file, enum identity *ret)
{
	*ret = identity_of_build_ids(wanted->build_id, file->build_id);
	if (*ret == IDENTITY_UNKNOWN) {
		*ret = compare_without_build_id(wanted, file);
		return NULL;
	}
	if (wanted->code && !layouts_agree(wanted->code, file))
		*ret = IDENTITY_DIFFERENT;
	if (*ret == IDENTITY_DIFFERENT || !file->code_segment_count)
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
