#include "log/answers.h"

#include "log/kernel/kernel.h"

#define MOST_REMEMBERED ((size_t)1 << 18)

void log_answers_release(struct log_answers *answers)
{
	intern_release(&answers->questions);
	free(answers->known.items);
	buffer_release(&answers->question);
	buffer_release(&answers->named_symbol);
}

void log_answers_trim(struct log_answers *answers)
{
	if (answers->known.count < MOST_REMEMBERED)
		return;
	intern_release(&answers->questions);
	answers->known.count = 0;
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

static struct symv_error *answer_address(struct log_answers *answers, const struct log_context *context,
					 const struct log_frame *frame, struct log_answer *answer)
{
	struct symv_location location = log_locate(answers->sources, context, frame);
	if (location.object && !object_is_kernel_code(location.object->info->kind)) {
		if (!can_be_in(frame, location.object))
			return NULL;
		TRY(log_add_user_place(answers->sources, frame, location, answer));
		if (answer->count || location.object->info->kind != OBJECT_GIVEN_ELF)
			return NULL;
		location.object = NULL;
	}
	/* The kernel prints a raw address where no code is any longer, and other code soon takes such a place. */
	if (location.evidence == SYMV_EVIDENCE_SNAPSHOT && location.object &&
	    location.object->info->kind != OBJECT_KERNEL && (context->release || !frame->traced))
		answer->doubt = "if it held this address then";
	/* A pointer that the kernel hashed, as for kmemleak, has only 32 bits. */
	struct log_frame named = answers->named;
	if (named.address <= UINT32_MAX && frame->address > UINT32_MAX)
		named.address = 0;
	return log_kernel_address(answers->kernel, context, &named, &location, answer);
}

static struct symv_error *answer_frame(struct log_answers *answers, const struct log_context *context,
				       const struct log_frame *frame, struct log_answer *answer)
{
	if (frame->kind == LOG_FRAME_KERNEL)
		return log_kernel_symbol(answers->kernel, context, frame, answer);
	if (frame->kind == LOG_FRAME_ADDRESS)
		return answer_address(answers, context, frame, answer);
	if (frame->kind == LOG_FRAME_SYMBOL && frame->side == LOG_SIDE_USER && !names_a_file(frame))
		return log_answer_by_name(answers->sources, &answers->sources->lookup, frame, frame->object, answer);
	if (frame->kind == LOG_FRAME_SYMBOL && !names_a_file(frame))
		return log_kernel_symbol(answers->kernel, context, frame, answer);
	return log_user_frame(answers->user, context, frame, answer);
}

static void append_field(struct buffer *out, struct span text)
{
	buffer_uleb(out, text.size);
	buffer_append(out, text);
}

void log_encode_place(struct buffer *out, const struct log_frame *frame)
{
	append_field(out, frame->symbol);
	append_field(out, frame->object);
	buffer_uleb(out, frame->offset);
	buffer_uleb(out, frame->size);
}

static void encode_question(struct buffer *out, const struct log_context *context, const struct log_frame *frame)
{
	log_encode_place(out, frame);
	append_field(out, frame->build_id);
	append_field(out, frame->function);
	append_field(out, frame->next_line);
	buffer_append(out, span_of(context, sizeof(*context)));
	const uint64_t rest[] = { frame->kind,    frame->side,          frame->exact,
				  frame->traced,  frame->is_first,      frame->from_lowest_page,
				  frame->address, frame->mapping_start, frame->function_offset,
				  frame->pid };
	for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
		buffer_uleb(out, rest[i]);
}

static void log_answer_release(struct log_answer *answer)
{
	buffer_release(&answer->text);
}

/*
 * A stack that is taken at a tracepoint starts with the return address of the call that the tracepoint made. Nothing
 * but the kernel's code tells it from a sample's.
 */
static struct symv_error *answer_at_tracepoint(struct log_answers *answers, const struct log_context *context,
					       const struct log_frame *frame, struct log_answer *answer, bool *ret)
{
	struct log_frame returning = *frame;
	returning.exact = false;
	answer->may_be_tracepoint = true;
	TRY(answer_frame(answers, context, &returning, answer));
	*ret = answer->calls_tracepoint || (answer->is_in_tracepoint && answer->findings.call != LOG_CALL_NONE);
	answer->findings.is_surely_kernel |= *ret;
	return NULL;
}

static struct symv_error *work_out(struct log_answers *answers, const struct log_context *context,
				   const struct log_frame *frame, struct log_recalled *ret)
{
	scoped(log_answer_release) struct log_answer answer = { 0 };
	bool is_answered = false;
	if (frame->is_first && frame->side != LOG_SIDE_USER &&
	    (frame->kind == LOG_FRAME_ADDRESS || frame->kind == LOG_FRAME_SYMBOL)) {
		TRY(answer_at_tracepoint(answers, context, frame, &answer, &is_answered));
		is_answered |= !frame->exact;
	}
	if (!is_answered) {
		log_answer_release(&answer);
		answer = (struct log_answer){ 0 };
		TRY(answer_frame(answers, context, frame, &answer));
	}
	if (answer.count && answer.doubt)
		buffer_printf(&answer.text, " (%s)", answer.doubt);
	const char *places = buffer_string(&answer.text);
	TRY(buffer_check(&answer.text));
	ret->text = arena_printf(&answers->questions.arena, "%s%s", answer.count > 1 ? "ambiguous: " : "", places);
	ret->findings = answer.findings;
	return ret->text ? NULL : error_no_memory();
}

static struct symv_error *keep_named(struct log_answers *answers, const struct log_frame *frame)
{
	answers->named_symbol.size = 0;
	buffer_append(&answers->named_symbol, frame->symbol);
	answers->named = (struct log_frame){ .symbol = buffer_span(&answers->named_symbol),
					     .address = frame->address,
					     .offset = frame->offset,
					     .size = frame->size };
	return buffer_check(&answers->named_symbol);
}

struct symv_error *log_recall(struct log_answers *answers, const struct log_context *context,
			      const struct log_frame *frame, struct log_recalled *ret)
{
	*ret = (struct log_recalled){ "" };
	if (frame->kind == LOG_FRAME_OPAQUE)
		return NULL;
	if (frame->kind == LOG_FRAME_KERNEL && !frame->object.size)
		TRY(keep_named(answers, frame));
	answers->question.size = 0;
	encode_question(&answers->question, context, frame);
	buffer_uleb(&answers->question, answers->epoch);
	/* Of its time, only the build that it picks matters. */
	if (frame->time_ns) {
		struct log_module module = log_module_at(&answers->kernel->modules, frame->object, frame->time_ns);
		buffer_uleb(&answers->question, module.state);
		buffer_uleb(&answers->question, module.object);
	}
	if (frame->kind == LOG_FRAME_ADDRESS)
		encode_question(&answers->question, context, &answers->named);
	TRY(buffer_check(&answers->question));
	uint32_t number = intern_find(&answers->questions, buffer_span(&answers->question));
	if (number != INTERN_NONE) {
		*ret = answers->known.items[number];
		return NULL;
	}
	TRY(work_out(answers, context, frame, ret));
	bool kept = intern(&answers->questions, buffer_span(&answers->question)) != INTERN_NONE &&
		    array_append(&answers->known, *ret);
	return kept ? NULL : error_no_memory();
}
