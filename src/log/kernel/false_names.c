/*
 * bpftrace and bcc name an address after the nearest symbol below it in a table that they read once, so code that was
 * loaded later gets a name such as exit_amd_microcode+57037662. The symbol and the offset still give the address.
 */
#include "base/io/format.h"
#include "log/kernel/kernel.h"

enum {
	/* No function is as long, so no program's namesake can be meant. */
	LARGER_THAN_ANY_FUNCTION = 1 << 20
};

struct origin {
	size_t count;     /* of the addresses that a symbol of the name has */
	uint64_t address; /* the last of them, at run time */
	bool is_bpf;      /* so that no program has a function of that name */
	bool may_hold;    /* one of them is not known to end before the offset */
};

static struct symv_error *find_in_sources(struct log_sources *sources, const struct log_frame *frame,
					  struct origin *ret)
{
	TRY(lookup_run(&sources->lookup,
		       &(struct lookup_query){ .name = frame->symbol, .owner = log_module_of(frame) }));
	for (size_t i = 0; i < sources->lookup.matches.count; i++) {
		const struct lookup_match *match = &sources->lookup.matches.items[i];
		if (!object_is_kernel_code(match->location.object->info->kind) ||
		    !span_is(frame->symbol, match->symbol))
			continue;
		ret->may_hold |= frame->offset <= (match->size ?: LARGER_THAN_ANY_FUNCTION);
		ret->count += ret->count == 0 || match->location.address != ret->address;
		ret->is_bpf |= match->location.object->info->kind == OBJECT_BPF;
		ret->address = match->location.address;
	}
	return NULL;
}

static struct symv_error *find_in_image(struct log_image *image, const struct log_frame *frame, struct origin *ret)
{
	auto_array image_functions functions = { 0 };
	TRY(image_index_find(&image->index, frame->symbol, &functions));
	ret->count = functions.count;
	for (size_t i = 0; i < functions.count; i++)
		ret->may_hold |= frame->offset <= functions.items[i].reach;
	return NULL;
}

static struct symv_error *add_true_name(struct log_sources *sources, const struct log_frame *frame, uint64_t address,
					struct log_answer *answer)
{
	struct symv_location location;
	symv_locate(sources->capture, &(struct symv_query){ .address = address, .flags = log_frame_flags(frame) }, 1,
		    &location);
	/* The tracer knew every symbol of the kernel itself, so such an offset into it is of another build. */
	if (!location.object || location.object->info->kind == OBJECT_KERNEL ||
	    !object_is_kernel_code(location.object->info->kind))
		return NULL;
	const struct symv_result *result;
	TRY(log_symbolize(sources, &location, &result));
	if (result->frame_count == 0)
		return NULL;
	buffer_text(&answer->text, "false name; it is ");
	if (result->symbol && result->frames[0].file) {
		format_name(&answer->text, result->symbol);
		buffer_text(&answer->text, "+0x");
		format_hex(&answer->text, result->symbol_offset);
		buffer_text(&answer->text, ": ");
	}
	log_answer_add_result(answer, result);
	return NULL;
}

struct symv_error *log_repair_name(struct log_kernel *kernel, const struct log_context *context,
				   const struct log_frame *frame, struct log_image *image, struct log_answer *answer)
{
	struct origin listed = { 0 }, linked = { 0 };
	if (log_own_core(kernel, context))
		TRY(find_in_sources(kernel->sources, frame, &listed));
	if (image)
		TRY(find_in_image(image, frame, &linked));
	bool is_far = frame->offset >= LARGER_THAN_ANY_FUNCTION;
	if (listed.count + linked.count == 0 || listed.may_hold || linked.may_hold ||
	    (!is_far && !listed.is_bpf && frame->side != LOG_SIDE_KERNEL))
		return NULL;
	answer->findings.is_surely_kernel |= is_far || listed.is_bpf;
	/* Where the log has the address too, the symbol must explain it, or the sources are of another boot. */
	uint64_t address = listed.address + frame->offset;
	if (listed.count == 1 && listed.address && (!frame->address || frame->address == address))
		TRY(add_true_name(kernel->sources, frame, address, answer));
	if (answer->count == 0)
		buffer_text(&answer->text, "false name; the offset is past the end of this symbol");
	return NULL;
}
