/*
 * A tracer prints "strlen+16" for the kernel's function and for a program's. In one stack the kernel's frames come
 * first, so a frame that is surely the kernel's speaks for all before it.
 */
#include "log/stack.h"

static bool starts_with_any(struct span name, const char *const *prefixes)
{
	while (*prefixes && !span_starts_with(name, *prefixes))
		prefixes++;
	return *prefixes;
}

/* No frame of the kernel's comes after these. An interrupt's entry can have either side's below it. */
static bool is_process_entry(struct span name)
{
	static const char *const prefixes[] = { "entry_SYS",   "entry_INT80",        "asm_int80_", "el0t_",
						"ret_to_user", "system_call_common", NULL };
	return starts_with_any(name, prefixes);
}

static bool is_only_in_kernels(struct span name)
{
	static const char *const prefixes[] = {
		"ret_from_",     "asm_sysvec_",     "asm_exc_",          "asm_common_interrupt",
		"start_kernel",  "secondary_start", "common_startup_64", "cpu_startup_entry",
		"do_syscall_64", "__x64_sys_",      "__arm64_sys_",      "el0_",
		"el1h_",         "bpf_trampoline_", "bpf_trace_run",     NULL
	};
	return is_process_entry(name) || starts_with_any(name, prefixes);
}

static bool is_only_in_programs(const struct log_frame *frame)
{
	static const char *const prefixes[] = { "__libc_", "__GI_", "__clone", "_Z", NULL };
	return frame->side == LOG_SIDE_USER || span_is(frame->symbol, "main") ||
	       starts_with_any(frame->symbol, prefixes);
}

static bool is_untagged(const struct log_frame *frame)
{
	return frame->kind == LOG_FRAME_SYMBOL && frame->side == LOG_SIDE_EITHER && !frame->object.size;
}

/* What the kernel's files make of the frame as a return address. */
static struct symv_error *ask_kernel(const struct log_stack *stack, struct log_answers *answers,
				     const struct log_context *context, const struct log_frame *frame,
				     struct log_findings *ret)
{
	struct log_frame question = *frame;
	struct log_recalled answer = { 0 };
	question.side = LOG_SIDE_KERNEL;
	question.is_first = frame == &stack->entries.items[0].frame;
	if (is_untagged(frame))
		TRY(log_recall(answers, context, &question, &answer));
	*ret = answer.findings;
	return NULL;
}

/* How many of the frames, from the first, are shown to be the kernel's. */
static struct symv_error *count_kernel_frames(const struct log_stack *stack, struct log_answers *answers,
					      const struct log_context *context, size_t *ret)
{
	const struct log_entry *entries = stack->entries.items;
	size_t end = 0;
	for (bool has_entered = false; end < stack->entries.count; end++) {
		bool enters = is_process_entry(entries[end].frame.symbol);
		if (is_only_in_programs(&entries[end].frame) || (has_entered && !enters))
			break;
		has_entered = enters;
	}
	struct log_findings caller = { 0 };
	for (*ret = end; *ret > 0; --*ret) {
		const struct log_frame *frame = &entries[*ret - 1].frame;
		if ((frame->side == LOG_SIDE_KERNEL && frame->symbol.size) || is_only_in_kernels(frame->symbol))
			return NULL;
		struct log_findings own;
		TRY(ask_kernel(stack, answers, context, frame, &own));
		bool is_outermost =
			*ret == stack->entries.count && (*ret > 1 || (stack->continues && stack->in_kernel));
		if (own.is_surely_kernel || (is_outermost && own.is_known && own.call != LOG_CALL_NONE))
			return NULL;
		/* A namesake's offset follows a call by chance now and then, but hardly twice in a row. */
		if (own.call == LOG_CALL_FOUND && caller.call == LOG_CALL_FOUND) {
			++*ret;
			return NULL;
		}
		caller = own;
	}
	return NULL;
}

/* The rest are a program's if the kernel lacks any of them. Otherwise nothing tells. */
static struct symv_error *settle_rest(struct log_stack *stack, size_t first, struct log_answers *answers,
				      const struct log_context *context)
{
	struct log_entry *entries = stack->entries.items;
	bool has_stranger = first > 0 && is_process_entry(entries[first - 1].frame.symbol);
	for (size_t i = first; i < stack->entries.count && !has_stranger; i++) {
		struct log_findings findings;
		TRY(ask_kernel(stack, answers, context, &entries[i].frame, &findings));
		has_stranger = !findings.is_known || is_only_in_programs(&entries[i].frame);
	}
	for (struct log_entry *entry = entries + first; entry < entries + stack->entries.count; entry++) {
		if (!is_untagged(&entry->frame))
			continue;
		if (has_stranger) {
			entry->frame.side = LOG_SIDE_USER;
		} else if (!stack->is_whole_log && !answers->sources->force) {
			entry->frame.kind = LOG_FRAME_OPAQUE;
			log_warn(answers->sources,
				 "nothing shows whether some frames are the kernel's or a program's, so they "
				 "are left alone, unless with --force");
		}
	}
	return NULL;
}

static bool enters_kernel(const struct log_frame *inner, const struct log_frame *outer)
{
	bool is_kernel = inner->side == LOG_SIDE_KERNEL || log_is_kernel_address(inner->address);
	bool has_low_address =
		outer->address && !log_is_kernel_address(outer->address) && log_is_kernel_address(inner->address);
	return outer->traced && is_kernel && (outer->side == LOG_SIDE_USER || has_low_address);
}

struct symv_error *log_settle_sides(struct log_stack *stack, struct log_answers *answers,
				    const struct log_context *context)
{
	struct log_entry *entries = stack->entries.items;
	bool has_untagged = false;
	for (size_t i = 0; i < stack->entries.count; i++)
		has_untagged |= is_untagged(&entries[i].frame);
	if (has_untagged) {
		size_t count;
		TRY(count_kernel_frames(stack, answers, context, &count));
		TRY(settle_rest(stack, count, answers, context));
		for (size_t i = 0; i < count; i++)
			if (is_untagged(&entries[i].frame))
				entries[i].frame.side = LOG_SIDE_KERNEL;
	}
	for (size_t i = 1; i < stack->entries.count; i++)
		entries[i].frame.exact |= enters_kernel(&entries[i - 1].frame, &entries[i].frame);
	return NULL;
}
