#include "log/stack.h"

enum {
	/* Frames are compared in groups of at most this many. */
	LARGEST_GROUP = 256,
	/* One misfit may be a PC that a handler put in its stack, or a line that was cut. */
	MISFITS_OF_A_PROGRAM = 2,
	MISFITS_OF_A_KERNEL = 3,
};

void log_stack_release(struct log_stack *stack)
{
	free(stack->entries.items);
	buffer_release(&stack->last_pc);
	buffer_release(&stack->place);
}

void log_stack_end(struct log_stack *stack)
{
	stack->continues = stack->in_kernel = stack->has_sizes = stack->pc_follows = false;
}

/* A kernel's line that was cut before the size, and so perhaps inside the offset, looks like a tracer's. */
static void drop_cut_frames(struct log_stack *stack)
{
	for (size_t i = 0; i < stack->entries.count; i++) {
		struct log_frame *frame = &stack->entries.items[i].frame;
		bool is_cut =
			stack->has_sizes && frame->kind == LOG_FRAME_SYMBOL && !frame->address && !frame->object.size;
		stack->has_sizes = frame->kind == LOG_FRAME_KERNEL || is_cut;
		if (is_cut)
			frame->kind = LOG_FRAME_OPAQUE;
	}
}

/* A frame's own line does not always tell a PC from a return address. */
static void settle_exactness(struct log_stack *stack, struct log_frame *frame)
{
	frame->is_first = frame->traced && !stack->continues;
	frame->exact |= stack->pc_follows || frame->is_first;
	if (frame->kind != LOG_FRAME_KERNEL || frame->offset == 0)
		return;
	stack->place.size = 0;
	log_encode_place(&stack->place, frame);
	if (frame->exact) {
		stack->last_pc.size = 0;
		buffer_append(&stack->last_pc, buffer_span(&stack->place));
	}
	frame->exact |= span_equal(buffer_span(&stack->place), buffer_span(&stack->last_pc));
}

static bool names_signal_return(const struct log_frame *frame)
{
	struct span name = frame->function.size ? frame->function : frame->symbol;
	return span_is(name, "__restore_rt") || span_is(name, "__restore") || span_is(name, "__kernel_rt_sigreturn") ||
	       span_is(name, "__kernel_sigreturn");
}

static bool is_same_place(const struct log_frame *a, const struct log_frame *b)
{
	if (a->address && b->address)
		return a->address == b->address;
	return a->offset == b->offset && span_equal(a->symbol, b->symbol);
}

/* `first` is the first of the entries that speaks against its file. */
static bool is_of_other_build(const struct log_entry *entries, size_t count, const struct log_entry *first)
{
	const struct log_entry *misfits[MISFITS_OF_A_KERNEL];
	size_t needed = first->frame.side == LOG_SIDE_KERNEL ? MISFITS_OF_A_KERNEL : MISFITS_OF_A_PROGRAM;
	size_t distinct = 0, against = 0, in_favour = 0;
	for (const struct log_entry *entry = entries; entry < entries + count; entry++) {
		const struct log_findings *findings = &entry->answer.findings;
		if (findings->file != first->answer.findings.file || entry->frame.unreliable)
			continue;
		if (findings->fit == LOG_FIT_REFUTES)
			return true;
		in_favour += findings->fit == LOG_FIT_AGREES;
		if (findings->fit != LOG_FIT_MISFIT)
			continue;
		against++;
		bool is_new = distinct < needed;
		for (size_t i = 0; i < distinct; i++)
			is_new = is_new && !is_same_place(&misfits[i]->frame, &entry->frame);
		if (is_new)
			misfits[distinct++] = entry;
	}
	return distinct == needed && against > in_favour;
}

/* In another build, even a frame that seems to fit has the wrong line. */
static void drop_other_builds(struct log_entry *entries, size_t count, struct log_sources *sources)
{
	for (const struct log_entry *suspect = entries; suspect < entries + count; suspect++) {
		const char *file = suspect->answer.findings.file;
		if (!file || suspect->answer.findings.fit < LOG_FIT_MISFIT ||
		    !is_of_other_build(entries, count, suspect))
			continue;
		log_warn(sources, "%s does not fit the frames in the log, and seems to be of another build; %s", file,
			 log_mismatch_outcome(sources));
		for (struct log_entry *entry = entries; entry < entries + count; entry++)
			if (entry->answer.findings.file == file)
				entry->answer = (struct log_recalled){ sources->force ? entry->answer.text : "" };
	}
}

struct symv_error *log_stack_answer(struct log_stack *stack, struct log_answers *answers,
				    const struct log_context *context)
{
	struct log_entry *entries = stack->entries.items;
	size_t count = stack->entries.count;
	drop_cut_frames(stack);
	TRY(log_settle_sides(stack, answers, context));
	for (size_t i = 0; i < count; i++) {
		struct log_frame *frame = &entries[i].frame;
		settle_exactness(stack, frame);
		TRY(log_recall(answers, context, frame, &entries[i].answer));
		stack->pc_follows =
			(entries[i].answer.findings.pc_follows || names_signal_return(frame)) && !frame->unreliable;
		stack->continues = true;
		stack->in_kernel = frame->side == LOG_SIDE_KERNEL;
	}
	for (size_t i = 0; i < count; i += LARGEST_GROUP)
		drop_other_builds(entries + i, MIN(count - i, LARGEST_GROUP), answers->sources);
	TRY(buffer_check(&stack->place));
	return buffer_check(&stack->last_pc);
}
