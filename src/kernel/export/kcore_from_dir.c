/* Compacts a folder whose kcore may be the whole of /proc/kcore, or perf's copy with its holes. */
#include "kernel/export/kcore.h"
#include "kernel/format/kallsyms.h"
#include "kernel/names/listing.h"

/* A segment that remaps text is a page or a few. A far larger one is a view of all memory. */
#define LARGEST_REMAPPING (UINT64_C(64) << 20)

static struct symv_error *copy_range(struct kcore_copy *copy, uint64_t address, uint64_t size)
{
	const struct kcore_segment *segment = kcore_segment_at(copy->source, address);
	if (segment)
		size = MIN(size, segment->size - (address - segment->address));
	scoped(buffer_release) struct buffer piece = { 0 };
	TRY(kcore_read_piece(copy->source, address, size, &piece));
	auto_blob struct blob *blob = NULL;
	TRY(blob_from_buffer(&piece, &blob));
	return kcore_copy_add_text(copy, blob);
}

static bool overlap_in_file(const struct kcore_segment *a, const struct kcore_segment *b)
{
	return a->offset - b->offset < b->size || b->offset - a->offset < a->size;
}

static bool is_listed_trampoline(const struct kernel_layout *layout, const struct kcore_segment *segment)
{
	for (size_t i = 0; segment->size == KERNEL_PAGE_SIZE && i < layout->trampolines.count; i++) {
		if (layout->trampolines.items[i] == segment->address)
			return true;
	}
	return false;
}

static struct symv_error *copy_text_and_aliases(struct kcore_copy *copy, const struct kernel_layout *layout)
{
	struct kcore_segment text = { 0 };
	TRY(kcore_text(copy->source, layout, &text));
	TRY(copy_range(copy, text.address, text.size));
	const struct kcore_segment *image = kcore_segment_at(copy->source, text.address);
	uint64_t copied = 0;
	for (size_t i = 0; i < copy->source->segments.count; i++) {
		const struct kcore_segment *segment = &copy->source->segments.items[i];
		struct kcore_alias alias = { segment->address, segment->size };
		if (kcore_is_alias(segment, &text, &alias.target)) {
			if (!array_append(&copy->plan.aliases, alias))
				return error_no_memory();
		} else if (segment != image && segment->size <= LARGEST_REMAPPING - copied &&
			   (overlap_in_file(segment, image) || is_listed_trampoline(layout, segment))) {
			TRY(copy_range(copy, segment->address, segment->size));
			copied += segment->size;
		}
	}
	return NULL;
}

static struct symv_error *copy_loaded_code(struct kcore_copy *copy, const struct kernel_listing *listing,
					   struct notices *notices)
{
	const struct kernel_layout *layout = &listing->layout;
	for (size_t i = 0; i < layout->modules.count; i++) {
		const struct kernel_module *module = &layout->modules.items[i];
		if (module->text_size)
			TRY(copy_range(copy, module->base, module->text_size));
		kcore_copy_list_module(copy, blob_bytes(listing->modules), module->name, module->base,
				       module->text_size);
	}
	for (size_t i = 0; i < layout->generated.count; i++) {
		const struct generated_code *code = &layout->generated.items[i];
		if (kcore_segment_at(copy->source, code->start)) {
			TRY(copy_range(copy, code->start, code->size));
			copy->generated_count++;
		}
	}
	if (copy->generated_count < layout->generated.count)
		notice_warn(notices, "%s lacks the code of %zu BPF functions or stubs that its kallsyms lists",
			    copy->source->name, layout->generated.count - copy->generated_count);
	return NULL;
}

struct symv_error *kcore_copy_from_dir(struct kcore_copy *copy, const char *dir, struct notices *notices)
{
	auto_kernel_listing struct kernel_listing *listing = NULL;
	TRY(kernel_listing_from_dir(dir, BLOB_MAP, notices, &listing));
	if (listing->layout.restricted)
		return error_new(SYMV_ERROR_INVALID, "%s: without addresses it places no code; copy it again as root",
				 listing->name);
	copy->source = take_ptr(listing->kcore);
	copy->plan.identity = copy->source->identity;
	kcore_copy_locate(copy, &listing->layout.landmarks);
	TRY(copy_text_and_aliases(copy, &listing->layout));
	TRY(copy_loaded_code(copy, listing, notices));

	struct kallsyms_reader reader = { .rest = blob_bytes(listing->kallsyms) };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);) {
		/* A line that lost its name still ends the symbol before it. */
		if (line.name.size == 0)
			line.owner.size = 0;
		kallsyms_format(&copy->kallsyms, &line);
	}
	return NULL;
}
