/* A kallsyms, and then the kcore that it is checked against. */
#include "harness.h"
#include "kernel/format/kcore.h"

void fuzz_one(struct span input)
{
	auto_blob struct blob *kallsyms = fuzz_blob(fuzz_next_part(&input));
	auto_kcore struct kcore *kcore = NULL;
	if (!succeeded(kcore_open(fuzz_file(0, input), &kcore)))
		return;
	scoped(buffer_release) struct buffer pieces = { 0 };
	for (size_t i = 0; i < MIN(kcore->segments.count, FUZZ_ADDRESSES); i++) {
		const struct kcore_segment *segment = &kcore->segments.items[i];
		succeeded(kcore_read_piece(kcore, segment->address, MIN(segment->size, 64), &pieces));
	}
	scoped(kernel_layout_release) struct kernel_layout layout = { 0 };
	struct kcore_segment text;
	if (succeeded(kernel_layout_parse(kallsyms, span_of(NULL, 0), &layout)) &&
	    succeeded(kcore_check(kcore, &layout, "kallsyms")))
		succeeded(kcore_text(kcore, &layout, &text));
}
