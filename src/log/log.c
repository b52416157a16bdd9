#include "log/log.h"

#include "base/io/text.h"
#include "log/kernel/code_lines.h"
#include "log/stack.h"

enum {
	/* A longer run of frames is answered in parts. */
	MOST_WAITING_LINES = 1024
};

/* A line whose frames wait for the rest of their stack. */
struct waiting_line {
	struct span text;
	struct span ending;
};

struct log_filter {
	struct log_sources sources;
	struct log_contexts contexts;
	struct log_code_lines code;
	struct log_kernel *kernel;
	struct log_user user;
	struct log_answers answers;
	struct log_stack stack;

	uint64_t line_count;
	ARRAY(struct waiting_line) waiting;
	struct arena plain_lines; /* those of them that had to be cleaned */
	struct buffer plain_line;
};

/* How far the filter is in one call's lines. */
struct position {
	const struct log_stretch *stretch;
	size_t verdicts;
	size_t code_lines;
};

struct symv_error *log_filter_create(struct symv_store *store, const struct log_options *options,
				     struct log_filter **ret)
{
	struct log_filter *filter = *ret = calloc(1, sizeof(*filter));
	if (!filter)
		return error_no_memory();
	struct symv_capture_opts opts = options->sources;
	struct log_sources *sources = &filter->sources;
	*sources = (struct log_sources){
		.store = store,
		.vmlinux = opts.vmlinux,
		.force = opts.flags & SYMV_CAPTURE_FORCE,
	};
	/* A vmlinux alone is placed by the log's own offset, not at the addresses that it was linked for. */
	if (!opts.path && !opts.kallsyms && !opts.kcore_dir && !(opts.flags & SYMV_CAPTURE_LIVE_KERNEL))
		opts.vmlinux = NULL;
	TRY(symv_capture_create(store, &opts, &sources->capture));
	TRY(symv_batch_create(store, NULL, &sources->batch));
	sources->lookup = (struct lookup){ .capture = sources->capture, .pid = options->pid };
	filter->user = (struct log_user){ .sources = sources };
	TRY(log_kernel_create(sources, &filter->kernel));
	filter->answers = (struct log_answers){ .sources = sources, .kernel = filter->kernel, .user = &filter->user };
	return NULL;
}

void log_filter_destroy(struct log_filter *filter)
{
	if (!filter)
		return;
	symv_batch_destroy(take_ptr(filter->sources.batch));
	log_kernel_destroy(filter->kernel);
	log_user_release(&filter->user);
	log_sources_release(&filter->sources);
	log_contexts_release(&filter->contexts);
	log_code_lines_release(&filter->code);
	log_answers_release(&filter->answers);
	log_stack_release(&filter->stack);
	free(filter->waiting.items);
	arena_release(&filter->plain_lines);
	buffer_release(&filter->plain_line);
	free(filter);
}

const char *log_filter_damage(const struct log_filter *filter)
{
	return symv_capture_damage(filter->sources.capture);
}

static struct symv_error *write_waiting(struct log_filter *filter, const struct log_context *context,
					struct writer *writer)
{
	if (filter->waiting.count == 0)
		return NULL;
	struct log_stack *stack = &filter->stack;
	stack->is_whole_log = filter->line_count == 1;
	TRY(log_stack_answer(stack, &filter->answers, context));
	const struct log_entry *entry = stack->entries.items, *end = entry + stack->entries.count;
	for (size_t i = 0; i < filter->waiting.count; i++) {
		buffer_append(&writer->out, filter->waiting.items[i].text);
		for (const char *separator = "  # "; entry < end && entry->line == i; entry++) {
			if (!entry->answer.text[0])
				continue;
			buffer_text(&writer->out, separator);
			buffer_text(&writer->out, entry->answer.text);
			separator = "; ";
		}
		buffer_append(&writer->out, filter->waiting.items[i].ending);
	}
	filter->waiting.count = stack->entries.count = 0;
	arena_release(&filter->plain_lines);
	log_answers_trim(&filter->answers);
	return writer_pace(writer);
}

/* `later` is the lines that follow. */
static struct symv_error *add_frames(struct log_filter *filter, struct span line, struct span later)
{
	struct span plain = log_plain_line(line, &filter->plain_line);
	TRY(buffer_check(&filter->plain_line));
	if (plain.data != line.data && plain.size &&
	    !(plain.data = arena_copy(&filter->plain_lines, plain.data, plain.size)))
		return error_no_memory();
	struct log_frames frames = { .rest = plain };
	uint64_t time_ns = 0;
	bool is_timed = false;
	for (struct log_entry entry = { .line = filter->waiting.count }; log_next_frame(&frames, &entry.frame);) {
		struct log_frame *frame = &entry.frame;
		if (frame->kind == LOG_FRAME_KERNEL && frame->object.size) {
			time_ns = is_timed ? time_ns : log_line_time(plain);
			is_timed = true;
			frame->time_ns = time_ns;
		}
		if (frame->kind == LOG_FRAME_FAULT)
			text_next_line(&later, &frame->next_line);
		if (frame->from_lowest_page && frame->address)
			frame->build_id = log_file_id(&filter->contexts, frame->object);
		if (!array_append(&filter->stack.entries, entry))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *enter_stretch(struct log_filter *filter, const struct log_stretch *stretch)
{
	if (stretch->facts.starts_report || stretch->facts.starts_boot) {
		filter->answers.named = (struct log_frame){ 0 };
		filter->stack.last_pc.size = 0;
	}
	for (size_t i = 0; stretch->facts.starts_boot && i < filter->kernel->opened.count; i++) {
		filter->answers.epoch += filter->kernel->opened.items[i]->has_other_code;
		filter->kernel->opened.items[i]->has_other_code = false;
	}
	return log_contexts_enter(&filter->contexts, stretch);
}

/* Takes in what was found beforehand to hold from this line on. Earlier frames are answered without it. */
static struct symv_error *advance(struct log_filter *filter, struct position *at, const uint8_t *line,
				  struct writer *writer)
{
	const struct log_stretch *last = filter->contexts.stretches.items + filter->contexts.stretches.count - 1;
	while (at->stretch < last && at->stretch[1].start <= line) {
		const struct log_stretch *next = at->stretch + 1;
		/* A sanitizer can start each line with the same pid. */
		if (!next->facts.pid || next->facts.starts_process || next->context.pid != at->stretch->context.pid)
			TRY(write_waiting(filter, &at->stretch->context, writer));
		TRY(enter_stretch(filter, ++at->stretch));
	}
	const struct log_code_verdict *verdicts = filter->code.verdicts.items;
	for (; at->verdicts < filter->code.verdicts.count && verdicts[at->verdicts].from <= line; at->verdicts++) {
		TRY(write_waiting(filter, &at->stretch->context, writer));
		filter->answers.epoch += log_code_verdict_apply(&verdicts[at->verdicts]);
	}
	return NULL;
}

static struct symv_error *write_plain(struct log_filter *filter, struct position *at, struct waiting_line line,
				      struct writer *writer)
{
	TRY(write_waiting(filter, &at->stretch->context, writer));
	arena_release(&filter->plain_lines);
	log_stack_end(&filter->stack);
	filter->stack.pc_follows = at->stretch->start == line.text.data && at->stretch->facts.pc_follows;
	buffer_append(&writer->out, line.text);
	const struct log_code_lines *code = &filter->code;
	if (at->code_lines < code->lines.count && code->lines.items[at->code_lines].line == line.text.data) {
		buffer_text(&writer->out, "  # ");
		buffer_text(&writer->out, code->lines.items[at->code_lines++].text);
	}
	buffer_append(&writer->out, line.ending);
	return writer_pace(writer);
}

struct symv_error *log_filter_lines(struct log_filter *filter, struct span lines, struct writer *writer)
{
	TRY(log_contexts_read(&filter->contexts, lines));
	TRY(log_code_lines_read(&filter->code, filter->kernel, &filter->contexts, lines));
	const struct log_code_lines *code = &filter->code;
	struct position at = { filter->contexts.stretches.items };
	for (struct span rest = lines, text; text_next_line(&lines, &text); rest = lines) {
		struct waiting_line line = { text, span_after(span_head(rest, rest.size - lines.size), text.size) };
		filter->line_count += text.size != 0;
		TRY(advance(filter, &at, text.data, writer));
		size_t earlier_frames = filter->stack.entries.count;
		if (at.code_lines == code->lines.count || code->lines.items[at.code_lines].line != text.data)
			TRY(add_frames(filter, text, lines));
		if (filter->stack.entries.count == earlier_frames)
			TRY(write_plain(filter, &at, line, writer));
		else if (!array_append(&filter->waiting, line))
			return error_no_memory();
		if (filter->waiting.count == MOST_WAITING_LINES)
			TRY(write_waiting(filter, &at.stretch->context, writer));
	}
	TRY(write_waiting(filter, &at.stretch->context, writer));
	return writer_flush(writer);
}
