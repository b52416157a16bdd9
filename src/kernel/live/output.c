#include "kernel/live/output.h"

#include <stdarg.h>
#include <stdio.h>

#include "kernel/format/aliases.h"
#include "kernel/live/files.h"

struct symv_error *kernel_output_init(struct kernel_output *output, struct event_sink *sink, bool copy_code)
{
	*output = (struct kernel_output){ .sink = sink, .copy_code = copy_code, .kcore_tried = copy_code };
	return copy_code ? kcore_open(LIVE_KCORE_PATH, &output->kcore) : NULL;
}

void kernel_output_release(struct kernel_output *output)
{
	kcore_destroy_scoped(&output->kcore);
	output->kcore = NULL;
	bpf_reader_release(&output->bpf);
}

const struct kcore *kernel_output_kcore(struct kernel_output *output)
{
	if (!output->kcore_tried)
		symv_error_destroy(kcore_open(LIVE_KCORE_PATH, &output->kcore));
	output->kcore_tried = true;
	return output->kcore;
}

struct symv_error *kernel_output_read_code(const struct kernel_output *output, uint64_t start, uint64_t size,
					   struct blob **ret)
{
	*ret = NULL;
	if (!output->copy_code || size == 0 || !kcore_segment_at(output->kcore, start))
		return NULL;
	scoped(buffer_release) struct buffer text = { 0 };
	TRY(kcore_read_piece(output->kcore, start, size, &text));
	return blob_from_buffer(&text, ret);
}

static struct symv_error *copy_core_text(const struct kernel_output *output, const struct kernel_layout *layout,
					 object_id object)
{
	if (layout->restricted)
		return error_new(SYMV_ERROR_INVALID, "cannot copy the kernel's code: %s", KERNEL_RESTRICTED_ADVICE);
	struct kcore_segment range;
	TRY(kcore_text(output->kcore, layout, &range));
	auto_blob struct blob *text = NULL;
	TRY(kernel_output_read_code(output, range.address, range.size, &text));
	TRY(event_emit_content(output->sink, object, CONTENT_TEXT, text));
	for (size_t i = 0; i < output->kcore->segments.count; i++) {
		const struct kcore_segment *segment = &output->kcore->segments.items[i];
		uint64_t target;
		if (kcore_is_alias(segment, &range, &target))
			TRY(kernel_emit_alias(output->sink, segment->address, segment->size, target));
	}
	return NULL;
}

struct symv_error *kernel_output_core(struct kernel_output *output, struct blob *core_lines)
{
	scoped(kernel_layout_release) struct kernel_layout layout = { 0 };
	struct symv_error *err = kernel_layout_parse(core_lines, (struct span){ 0 }, &layout);
	/* Containers often hide the file behind /dev/null. */
	if (err && !output->copy_code)
		return kernel_output_excuse(output, KERNEL_HAS_NO_NAMES ": " LIVE_KALLSYMS_PATH, err);
	if (err)
		return error_context(err, LIVE_KALLSYMS_PATH);
	struct live_kernel_identity identity;
	live_kernel_identify(&identity);
	described_code core;
	TRY(kernel_describe_core(output->sink, &layout, live_build_id_span(&identity.build_id), SYMV_EVIDENCE_CAPTURED,
				 &core));
	return output->copy_code ? copy_core_text(output, &layout, core.object) : NULL;
}

struct symv_error *kernel_output_unmap(const struct kernel_output *output, uint64_t time_ns, uint64_t start,
				       uint64_t size)
{
	struct event event = { .kind = EVENT_KERNEL_UNMAP, .time_ns = time_ns, .mapping = { start, size } };
	return size ? event_emit(output->sink, &event) : NULL;
}

struct symv_error *kernel_output_note(const struct kernel_output *output, const char *format, ...)
{
	char note[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(note, sizeof(note), format, arguments);
	va_end(arguments);
	return event_emit(output->sink, &(struct event){ .kind = EVENT_NOTE, .note = note });
}

struct symv_error *kernel_output_excuse(const struct kernel_output *output, const char *what, struct symv_error *cause)
{
	if (!cause || symv_error_code(cause) == SYMV_ERROR_NO_MEMORY)
		return cause;
	auto_error struct symv_error *owned = cause;
	return kernel_output_note(output, "%s: %s", what, symv_error_message(owned));
}

struct symv_error *kernel_output_inventory_notes(const struct kernel_output *output,
						 const struct code_inventory *inventory)
{
	const char *advice = bpf_hidden_code_advice(&inventory->functions, inventory->listed);
	if (advice)
		return kernel_output_note(output, "%s", advice);
	for (size_t i = 0; !inventory->listed && i < inventory->generated.lines.count; i++) {
		const struct kallsyms_line *line = &inventory->generated.lines.items[i].line;
		if (line->address && span_starts_with(line->name, BPF_PROGRAM_PREFIX))
			return kernel_output_note(output, "BPF programs have no source lines, since listing them needs "
							  "CAP_SYS_ADMIN; run as root");
	}
	return NULL;
}
