/* What an answer of llvm-symbolizer can hold besides the frames of its address. */
#include "addr2line/llvm.h"

enum {
	/* Addresses are tried backwards, this many at a time. */
	SEARCH_STEP = 64,
	SEARCH_LIMIT = 64 << 10,
};

void llvm_answer_release(struct llvm_answer *answer)
{
	free(answer->variables.items);
	arena_release(&answer->arena);
}

static const char *keep(struct llvm_answer *answer, const char *text)
{
	const char *copy = text ? arena_string(&answer->arena, span_of_string(text)) : NULL;
	answer->lacks_memory |= text && !copy;
	return copy;
}

static void add_variable(void *context, const struct symv_variable *found)
{
	struct llvm_answer *answer = context;
	struct symv_variable variable = *found;
	variable.function = keep(answer, found->function);
	variable.name = keep(answer, found->name);
	variable.file = keep(answer, found->file);
	answer->lacks_memory |= !array_append(&answer->variables, variable);
}

/* Equal constants can share an address. The symbol, even a mangled one, holds the name of the right one. */
static void add_if_named(void *context, const struct symv_variable *found)
{
	const struct llvm_answer *answer = context;
	if (found->name && found->file && strstr(answer->result.symbol, found->name) && answer->variables.count == 0)
		add_variable(context, found);
}

struct symv_error *llvm_find_variables(const struct request *request, struct llvm_answer *answer)
{
	const struct symv_result *result = &answer->result;
	if (request->file && request->command == COMMAND_FRAME && result->object)
		TRY(symv_capture_visit_variables(request->file, result->address, SYMV_VARIABLES_LOCAL, add_variable,
						 answer));
	if (request->file && request->command == COMMAND_DATA && result->symbol)
		TRY(symv_capture_visit_variables(request->file, result->address - result->symbol_offset,
						 SYMV_VARIABLES_GLOBAL, add_if_named, answer));
	return answer->lacks_memory ? error_no_memory() : NULL;
}

static struct symv_error *borrow_line(struct llvm_answer *answer, const struct symv_frame *earlier)
{
	struct symv_result *result = &answer->result;
	struct symv_frame *frames = arena_copy(&answer->arena, result->frames, result->frame_count * sizeof(*frames));
	if (!frames)
		return error_no_memory();
	frames[0].file = keep(answer, earlier->file);
	frames[0].line = earlier->line;
	frames[0].column = earlier->column;
	frames[0].discriminator = earlier->discriminator;
	result->frames = frames;
	answer->is_approximate = true;
	return answer->lacks_memory ? error_no_memory() : NULL;
}

struct symv_error *llvm_skip_line_zero(struct symv_batch *batch, const struct request *request,
				       struct llvm_answer *answer)
{
	const struct symv_result *result = &answer->result;
	if (request->command != COMMAND_CODE || !result->frame_count || !result->frames[0].file ||
	    result->frames[0].line)
		return NULL;
	uint64_t reach = MIN(result->symbol_offset, SEARCH_LIMIT);
	for (uint64_t done = 0; done < reach; done += SEARCH_STEP) {
		struct symv_location locations[SEARCH_STEP];
		size_t count = (size_t)MIN(reach - done, SEARCH_STEP);
		for (size_t i = 0; i < count; i++)
			symv_locate(request->file, &(struct symv_query){ .address = result->address - done - i - 1 }, 1,
				    &locations[i]);
		TRY(symv_symbolize(batch, locations, count));
		for (size_t i = 0; i < count; i++) {
			const struct symv_result *earlier = symv_batch_result(batch, i);
			if (earlier->frame_count && earlier->frames[0].line)
				return borrow_line(answer, &earlier->frames[0]);
		}
	}
	return NULL;
}
