/* /proc/kcore, or a copy of part of it. It is read piece by piece: the real one claims 128 TiB and cannot be mapped. */
#pragma once

#include "base/containers/array.h"
#include "base/io/buffer.h"
#include "kernel/format/layout.h"

struct kcore_segment {
	uint64_t address;
	uint64_t size;
	uint64_t offset; /* in the file. Aliases share theirs, so it cannot be derived from the address. */
};

/* Which machine, build and boot a kcore is of. What is not known is zero. */
struct kcore_identity {
	bool is_64;
	bool big_endian;
	uint16_t machine;
	uint32_t elf_flags;
	const char *release;
	struct span build_id;
	uint64_t stext;
	uint64_t kaslr_offset;
	bool has_kaslr_offset;
};

struct kcore {
	int fd;
	const char *name;
	struct kcore_identity identity;
	ARRAY(struct kcore_segment) segments; /* by address. Those that overlap and agree are merged. */
	struct arena arena;
};

/* The error says what is needed if privilege or lockdown is the cause. */
must_check struct symv_error *kcore_open(const char *path, struct kcore **ret);
void kcore_destroy(struct kcore *kcore);
DEFINE_SCOPED(struct kcore, kcore_destroy)
#define auto_kcore scoped(kcore_destroy_scoped)

/* NULL if none of the sorted segments holds the address. */
const struct kcore_segment *kcore_segments_find(const struct kcore_segment *segments, size_t count, uint64_t address);

static inline const struct kcore_segment *kcore_segment_at(const struct kcore *kcore, uint64_t address)
{
	return kcore_segments_find(kcore->segments.items, kcore->segments.count, address);
}

/* The whole range must be in one segment. The live kernel gives zeros for what is not mapped. */
must_check struct symv_error *kcore_read(const struct kcore *kcore, uint64_t address, void *ret, size_t size);
/* Appends the range as a piece of CONTENT_TEXT. */
must_check struct symv_error *kcore_read_piece(const struct kcore *kcore, uint64_t address, uint64_t size,
					       struct buffer *ret);

/* The kernel's own code: from _stext to _etext, in whole pages as far as the kcore has them. */
must_check struct symv_error *kcore_text(const struct kcore *kcore, const struct kernel_layout *layout,
					 struct kcore_segment *ret);
/* Whether the kcore is whole, and of the boot that `kallsyms_name` is of. */
must_check struct symv_error *kcore_check(const struct kcore *kcore, const struct kernel_layout *layout,
					  const char *kallsyms_name);

/* Whether the segment shows a part of `text` at another address, which is then stored. */
static inline bool kcore_is_alias(const struct kcore_segment *segment, const struct kcore_segment *text,
				  uint64_t *ret_target)
{
	uint64_t inside = segment->offset - text->offset;
	*ret_target = text->address + inside;
	return segment->offset >= text->offset && inside < text->size && segment->size <= text->size - inside &&
	       *ret_target != segment->address;
}
