#include "log/log.h"

#include "base/io/text.h"
#include "log/context.h"
#include "log/kernel.h"
#include "log/user.h"

/* Answers are forgotten past this many, so that a log without end needs no memory without end. */
#define MOST_REMEMBERED ((size_t)1 << 18)

struct remembered {
	const char *text; /* "" if the frame gains nothing */
	bool stops_next;
};

struct log_filter {
	struct log_sources sources;
	struct log_contexts contexts;
	struct log_kernel *kernel;
	struct log_user user;

	struct intern_table questions;
	ARRAY(struct remembered) answers; /* numbered like `questions` */
	struct buffer question;
	struct buffer plain_line;

	bool in_stack;         /* the line before held a frame */
	bool in_kernel_stack;  /* and that frame was the kernel's own, with a size */
	bool stops_next;       /* the frame before was a signal's return or an interrupt's entry */
	struct buffer last_pc; /* a call trace repeats the frame that the report began with */

	/* The symbol, address, offset and size of the last frame of the core kernel that this report named. */
	struct log_frame named;
	struct buffer named_symbol;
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
	return log_kernel_create(sources, &filter->kernel);
}

void log_filter_destroy(struct log_filter *filter)
{
	if (!filter)
		return;
	symv_batch_destroy(filter->sources.batch);
	log_kernel_destroy(filter->kernel);
	log_user_release(&filter->user);
	log_contexts_release(&filter->contexts);
	lookup_release(&filter->sources.lookup);
	symv_capture_destroy(filter->sources.capture);
	intern_release(&filter->sources.said);
	intern_release(&filter->questions);
	free(filter->answers.items);
	buffer_release(&filter->question);
	buffer_release(&filter->plain_line);
	buffer_release(&filter->last_pc);
	buffer_release(&filter->named_symbol);
	free(filter);
}

const char *log_filter_damage(const struct log_filter *filter)
{
	return symv_capture_damage(filter->sources.capture);
}

static bool names_a_file(const struct log_frame *frame)
{
	return frame->object.size && memchr(frame->object.data, '/', frame->object.size);
}

/* Programs with fixed addresses all use the same ones, so an address alone does not pick one. */
static bool can_be_in(const struct log_frame *frame, const struct symv_object *object)
{
	if (object->info->kind != OBJECT_ELF && object->info->kind != OBJECT_GIVEN_ELF)
		return true;
	/* The kernel's line on a crash, which alone gives a pid, would have named the file. */
	return !frame->pid && (!names_a_file(frame) || log_names_object(frame, object));
}

static struct symv_error *answer_address(struct log_filter *filter, const struct log_context *context,
					 const struct log_frame *frame, struct log_answer *answer)
{
	struct symv_location location = log_locate(&filter->sources, context, frame);
	if (location.object && !object_is_kernel_code(location.object->info->kind)) {
		if (!can_be_in(frame, location.object))
			return NULL;
		const struct symv_result *result;
		TRY(log_symbolize(&filter->sources, &location, &result));
		log_answer_add_result(answer, result);
		if (answer->count || location.object->info->kind != OBJECT_GIVEN_ELF)
			return NULL;
		location.object = NULL;
	}
	/* The kernel prints a raw address where no code is any longer, and other code soon takes such a place. */
	if (location.evidence == SYMV_EVIDENCE_SNAPSHOT && location.object &&
	    location.object->info->kind != OBJECT_KERNEL && (context->release || !frame->leads_stack))
		answer->doubt = "if it held this address then";
	/* A pointer that the kernel hashed, as for kmemleak, has only 32 bits. */
	struct log_frame named = filter->named;
	if (named.address <= UINT32_MAX && frame->address > UINT32_MAX)
		named.address = 0;
	return log_kernel_address(filter->kernel, context, &named, &location, answer);
}

static struct symv_error *answer_frame(struct log_filter *filter, const struct log_context *context,
				       const struct log_frame *frame, struct log_answer *answer)
{
	if (frame->kind == LOG_FRAME_KERNEL)
		return log_kernel_symbol(filter->kernel, context, frame, answer);
	if (frame->kind == LOG_FRAME_ADDRESS)
		return answer_address(filter, context, frame, answer);
	if (frame->kind == LOG_FRAME_SYMBOL && !names_a_file(frame))
		return log_kernel_symbol(filter->kernel, context, frame, answer);
	return log_user_frame(&filter->user, context, frame, answer);
}

static void append_field(struct buffer *out, struct span text)
{
	buffer_uleb(out, text.size);
	buffer_append(out, text);
}

static void encode_place(struct buffer *out, const struct log_frame *frame)
{
	append_field(out, frame->symbol);
	append_field(out, frame->object);
	buffer_uleb(out, frame->offset);
	buffer_uleb(out, frame->size);
}

static void encode_question(struct buffer *out, const struct log_context *context, const struct log_frame *frame)
{
	encode_place(out, frame);
	append_field(out, frame->build_id);
	buffer_append(out, span_of(context, sizeof(*context)));
	const uint64_t rest[] = { frame->kind,    frame->exact,         frame->leads_stack,
				  frame->address, frame->mapping_start, frame->pid };
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		buffer_uleb(out, rest[i]);
}

static void log_answer_release(struct log_answer *answer)
{
	buffer_release(&answer->text);
}

static struct symv_error *work_out(struct log_filter *filter, const struct log_context *context,
				   const struct log_frame *frame, struct remembered *ret)
{
	scoped(log_answer_release) struct log_answer answer = { 0 };
	TRY(answer_frame(filter, context, frame, &answer));
	if (answer.count && answer.doubt)
		buffer_printf(&answer.text, " (%s)", answer.doubt);
	const char *places = buffer_string(&answer.text);
	TRY(buffer_check(&answer.text));
	ret->text = arena_printf(&filter->questions.arena, "%s%s", answer.count > 1 ? "ambiguous: " : "", places);
	ret->stops_next = answer.stops_next;
	return ret->text ? NULL : error_no_memory();
}

static struct symv_error *recall(struct log_filter *filter, const struct log_context *context,
				 const struct log_frame *frame, struct remembered *ret)
{
	if (filter->answers.count == MOST_REMEMBERED) {
		intern_release(&filter->questions);
		filter->answers.count = 0;
	}
	filter->question.size = 0;
	encode_question(&filter->question, context, frame);
	if (frame->kind == LOG_FRAME_ADDRESS)
		encode_question(&filter->question, context, &filter->named);
	TRY(buffer_check(&filter->question));
	uint32_t number = intern_find(&filter->questions, buffer_span(&filter->question));
	if (number != INTERN_NONE) {
		*ret = filter->answers.items[number];
		return NULL;
	}
	TRY(work_out(filter, context, frame, ret));
	bool kept = intern(&filter->questions, buffer_span(&filter->question)) != INTERN_NONE &&
		    array_append(&filter->answers, *ret);
	return kept ? NULL : error_no_memory();
}

/* A frame's own line does not always tell a PC from a return address. */
static void settle_exactness(struct log_filter *filter, struct log_frame *frame)
{
	frame->exact |= filter->stops_next || (frame->leads_stack && !filter->in_stack);
	if (frame->kind != LOG_FRAME_KERNEL || frame->offset == 0)
		return;
	filter->question.size = 0;
	encode_place(&filter->question, frame);
	if (frame->exact) {
		filter->last_pc.size = 0;
		buffer_append(&filter->last_pc, buffer_span(&filter->question));
	}
	frame->exact |= span_equal(buffer_span(&filter->question), buffer_span(&filter->last_pc));
}

static struct symv_error *keep_named(struct log_filter *filter, const struct log_frame *frame)
{
	filter->named_symbol.size = 0;
	buffer_append(&filter->named_symbol, frame->symbol);
	filter->named = (struct log_frame){ .symbol = buffer_span(&filter->named_symbol),
					    .address = frame->address,
					    .offset = frame->offset,
					    .size = frame->size };
	return buffer_check(&filter->named_symbol);
}

static struct symv_error *annotate(struct log_filter *filter, const struct log_context *context, struct span line,
				   struct buffer *out)
{
	line = log_plain_line(line, &filter->plain_line);
	TRY(buffer_check(&filter->plain_line));
	struct log_frames frames = { .rest = line };
	const char *separator = "  # ";
	bool has_frames = false, follows_kernel_frame = filter->in_kernel_stack;
	filter->in_kernel_stack = false;
	for (struct log_frame frame; log_next_frame(&frames, &frame); has_frames = true) {
		/* The line was cut before the size, and so perhaps inside the offset. */
		bool is_cut =
			follows_kernel_frame && frame.kind == LOG_FRAME_SYMBOL && !frame.address && !frame.object.size;
		filter->in_kernel_stack = frame.kind == LOG_FRAME_KERNEL || is_cut;
		if (is_cut)
			continue;
		if (frame.kind == LOG_FRAME_KERNEL && !frame.object.size)
			TRY(keep_named(filter, &frame));
		settle_exactness(filter, &frame);
		struct remembered answer = { 0 };
		TRY(recall(filter, context, &frame, &answer));
		filter->stops_next = answer.stops_next && !frame.unreliable;
		if (answer.text[0]) {
			buffer_text(out, separator);
			buffer_text(out, answer.text);
			separator = "; ";
		}
	}
	/* A frame that bcc could not name is still part of its stack. */
	filter->in_stack = has_frames || span_ends_with(text_trim(line), "[unknown]");
	filter->stops_next &= has_frames;
	return NULL;
}

struct symv_error *log_filter_lines(struct log_filter *filter, struct span lines, struct writer *writer)
{
	TRY(log_contexts_read(&filter->contexts, lines));
	const struct log_stretch *stretch = filter->contexts.stretches.items;
	const struct log_stretch *last = stretch + filter->contexts.stretches.count - 1;
	for (struct span rest = lines, line; text_next_line(&lines, &line); rest = lines) {
		while (stretch < last && stretch[1].start <= line.data) {
			stretch++;
			if (stretch->facts.starts_report || stretch->facts.starts_boot)
				filter->named = (struct log_frame){ 0 };
		}
		buffer_append(&writer->out, line);
		TRY(annotate(filter, &stretch->context, line, &writer->out));
		buffer_append(&writer->out, span_after(span_head(rest, rest.size - lines.size), line.size));
		TRY(writer_pace(writer));
	}
	return writer_flush(writer);
}
