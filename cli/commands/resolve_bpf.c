#include "commands/resolve_bpf.h"

#include "base/containers/array.h"
#include "base/io/format.h"
#include "cli.h"
#include "output/location.h"

/* Records can share stacks, so a small file can have any number of frames. */
#define FRAMES_IN_A_BATCH ((size_t)1 << 20)

struct located_stack {
	const struct symv_bpf_stack *origin;
	size_t depth;
};

struct printing {
	const struct bpf_stack_printer *printer;
	ARRAY(struct bpf_stack_build_id) joined;
	ARRAY(struct symv_location) locations;
	ARRAY(struct located_stack) stacks;
	bool has_printed;
	size_t ambiguous, unverified;
};

static void printing_release(struct printing *printing)
{
	free(printing->joined.items);
	free(printing->locations.items);
	free(printing->stacks.items);
}

static bool is_in_kernel(const struct symv_bpf_stack *stack)
{
	return stack->frames[0].status == BPF_STACK_BUILD_ID_IP && stack->frames[0].ip >> 63;
}

static bool are_halves(const struct symv_bpf_stack *a, const struct symv_bpf_stack *b)
{
	return b && a->id == b->id && a->pid == b->pid && is_in_kernel(a) != is_in_kernel(b);
}

static bool join(struct printing *printing, const struct symv_bpf_stack *half)
{
	if (!array_reserve(&printing->joined, printing->joined.count + half->frame_count))
		return false;
	memcpy(printing->joined.items + printing->joined.count, half->frames,
	       half->frame_count * sizeof(*half->frames));
	printing->joined.count += half->frame_count;
	return true;
}

/* `outer` may be NULL. */
static struct symv_error *locate(struct printing *printing, const struct symv_bpf_stack *inner,
				 const struct symv_bpf_stack *outer)
{
	const struct bpf_stack_printer *printer = printing->printer;
	struct located_stack stack = { .origin = inner };
	printing->joined.count = 0;
	if (!join(printing, inner) || (outer && !join(printing, outer)) ||
	    !array_reserve(&printing->locations, printing->locations.count + printing->joined.count))
		return error_no_memory();
	TRY(symv_locate_bpf_frames(printer->capture, printing->joined.items, printing->joined.count,
				   inner->pid ?: printer->query.pid, inner->time_ns ?: printer->query.time_ns,
				   inner->flags | (printer->at_calls ? SYMV_BPF_STACK_AT_CALL : 0),
				   &printing->locations.items[printing->locations.count], &stack.depth));
	for (size_t i = 0; i < stack.depth; i++) {
		const struct symv_location *location = &printing->locations.items[printing->locations.count++];
		printing->ambiguous += location->reason == SYMV_REASON_AMBIGUOUS && (!inner->pid || !inner->time_ns) &&
				       location->address;
		printing->unverified += location->reason == SYMV_REASON_UNVERIFIED && !location->object;
	}
	return array_append(&printing->stacks, stack) ? NULL : error_no_memory();
}

static void format_json_frame(struct buffer *out, const struct symv_result *frame, const struct symv_bpf_stack *stack)
{
	struct json json = json_begin_line(out);
	location_put_members(&json, frame);
	json_number(&json, "stack", stack->id);
	json_known_number(&json, "pid", stack->pid);
	if (stack->time_ns)
		json_seconds(&json, "time", stack->time_ns);
	json_known_number(&json, "count", stack->count);
	json_end_line(&json);
}

static void format_heading(struct buffer *out, const struct symv_bpf_stack *stack)
{
	buffer_printf(out, "stack %llu", (unsigned long long)stack->id);
	if (stack->pid)
		buffer_printf(out, ", pid %u", stack->pid);
	if (stack->time_ns) {
		buffer_text(out, ", time ");
		format_seconds(out, stack->time_ns, 9);
	}
	if (stack->count)
		buffer_printf(out, ", count %llu", (unsigned long long)stack->count);
	buffer_u8(out, '\n');
}

static struct symv_error *print_batch(struct printing *printing)
{
	const struct bpf_stack_printer *printer = printing->printer;
	struct buffer *out = &printer->writer->out;
	TRY(symv_symbolize(printer->batch, printing->locations.items, printing->locations.count));
	for (size_t i = 0, printed = 0; i < printing->stacks.count; i++) {
		const struct located_stack *stack = &printing->stacks.items[i];
		if (!printer->as_json) {
			buffer_text(out, printing->has_printed ? "\n" : "");
			format_heading(out, stack->origin);
		}
		printing->has_printed = true;
		for (size_t depth = 0; depth < stack->depth; depth++) {
			const struct symv_result *frame = symv_batch_result(printer->batch, printed++);
			if (printer->as_json)
				format_json_frame(out, frame, stack->origin);
			else
				location_format_text(out, frame);
			TRY(writer_pace(printer->writer));
		}
	}
	printing->locations.count = printing->stacks.count = 0;
	return writer_flush(printer->writer);
}

struct symv_error *print_bpf_stacks(const struct bpf_stack_printer *printer, const struct symv_bpf_stacks *stacks)
{
	scoped(printing_release) struct printing printing = { .printer = printer };
	const struct symv_bpf_stack *stack;
	for (size_t i = 0; (stack = symv_bpf_stacks_get(stacks, i)); i++) {
		const struct symv_bpf_stack *next = symv_bpf_stacks_get(stacks, i + 1);
		const struct symv_bpf_stack *other = are_halves(stack, next) ? next : NULL;
		i += other != NULL;
		TRY(other && is_in_kernel(other) ? locate(&printing, other, stack) : locate(&printing, stack, other));
		if (printing.locations.count >= FRAMES_IN_A_BATCH)
			TRY(print_batch(&printing));
	}
	TRY(print_batch(&printing));
	if (printing.ambiguous)
		cli_say("ambiguous frames: %zu; a stack needs its pid and time. For bpftrace, put pid and nsecs first "
			"in the "
			"key, and give --bpf-key pid,nsecs",
			printing.ambiguous);
	if (printing.unverified)
		cli_say("unverified frames: %zu; the process may have run another program at these addresses. Use "
			"--with a "
			"capture from `symvault record --no-samples`, or --force if it did not",
			printing.unverified);
	return NULL;
}
