#include "commands/resolve_bpf.h"

#include "base/containers/array.h"
#include "base/io/format.h"
#include "output/location.h"

static struct symv_error *name_frames(const struct bpf_stack_printer *printer, const struct symv_bpf_stacks *stacks)
{
	auto_array ARRAY(struct symv_location) locations = { 0 };
	const struct symv_bpf_stack *stack;
	for (size_t i = 0; (stack = symv_bpf_stacks_get(stacks, i)); i++) {
		if (!array_reserve(&locations, locations.count + stack->frame_count))
			return error_no_memory();
		size_t depth;
		TRY(symv_locate_bpf_stack(printer->capture, stack->frames, stack->frame_count, printer->query.pid,
					  printer->query.time_ns, &locations.items[locations.count], &depth));
		locations.count += depth;
	}
	return symv_symbolize(printer->batch, locations.items, locations.count);
}

/* A location, with one more member. */
static void format_json_frame(struct buffer *out, const struct symv_result *frame, uint64_t stack_id)
{
	struct json json = json_begin_line(out);
	location_put_members(&json, frame);
	json_number(&json, "stack", stack_id);
	json_end_line(&json);
}

struct symv_error *print_bpf_stacks(const struct bpf_stack_printer *printer, const struct symv_bpf_stacks *stacks)
{
	TRY(name_frames(printer, stacks));
	struct buffer *out = &printer->writer->out;
	const struct symv_bpf_stack *stack;
	for (size_t i = 0, printed = 0; (stack = symv_bpf_stacks_get(stacks, i)); i++) {
		if (!printer->as_json)
			buffer_printf(out, "%sstack %llu\n", i ? "\n" : "", (unsigned long long)stack->id);
		for (size_t depth = 0; depth < stack->frame_count; depth++) {
			const struct symv_result *frame = symv_batch_result(printer->batch, printed++);
			if (printer->as_json)
				format_json_frame(out, frame, stack->id);
			else
				location_format_text(out, frame);
			TRY(writer_pace(printer->writer));
		}
	}
	return writer_flush(printer->writer);
}
