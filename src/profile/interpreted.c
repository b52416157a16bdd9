#include "profile/interpreted.h"

const struct symv_result *interpreted_result(const struct frame_table *table, const struct location_key *key,
					     struct arena *arena)
{
	struct symv_result result = { .object = PYTHON_OBJECT, .flags = SYMV_RESULT_NO_ADDRESS };
	if (key->kind == FRAME_MARKER) {
		result.object = key->location.address == MARKER_NO_NATIVE ? SKIPPED_NATIVE_OBJECT : PYTHON_OBJECT;
		result.reason = SYMV_REASON_UNVERIFIED;
		return arena_copy(arena, &result, sizeof(result));
	}
	const struct source_function *function = frame_table_function(table, key);
	const struct symv_frame frame = { .function = source_function_name(function),
					  .file = function->file_size ? source_function_file(function) : NULL,
					  .line = (uint32_t)key->location.offset,
					  .function_line = function->line };
	result.frames = result.linkage_frames = arena_copy(arena, &frame, sizeof(frame));
	result.frame_count = 1;
	result.evidence = SYMV_EVIDENCE_CAPTURED;
	return result.frames ? arena_copy(arena, &result, sizeof(result)) : NULL;
}

/* The native call that runs interpreted frames stands just before them. NULL if the stack has none. */
static const char *interpreter_in(const struct profile_location *locations, const struct profile_stack *stack)
{
	for (uint32_t i = 1; i < stack->depth; i++) {
		const struct profile_location *callee = &locations[stack->locations[i - 1]];
		if (locations[stack->locations[i]].kind == FRAME_PYTHON && callee->kind == FRAME_USER)
			return callee->result->object;
	}
	return NULL;
}

static bool is_in(const struct symv_result *result, const char *object)
{
	return result->object == object || (result->object && strcmp(result->object, object) == 0);
}

bool is_interpreters_own(const struct profile_location *locations, const struct profile_stack *stacks,
			 size_t stack_count, const char *function)
{
	for (const struct profile_stack *stack = stacks; function && stack != stacks + stack_count; stack++) {
		const char *interpreter = interpreter_in(locations, stack);
		for (uint32_t i = 0; interpreter && i < stack->depth; i++) {
			const struct symv_result *result = locations[stack->locations[i]].result;
			for (size_t j = 0; is_in(result, interpreter) && j < result->frame_count; j++)
				if (span_is(span_of_string(result->frames[j].function), function))
					return true;
		}
	}
	return false;
}

struct symv_error *fold_interpreter_frames(const struct profile_location *locations, struct profile_stack *stacks,
					   size_t stack_count, struct arena *arena)
{
	for (struct profile_stack *stack = stacks; stack != stacks + stack_count; stack++) {
		const char *interpreter = interpreter_in(locations, stack);
		if (!interpreter)
			continue;
		uint32_t *kept = arena_array(arena, stack->depth, sizeof(*kept)), depth = 0;
		if (!kept)
			return error_no_memory();
		for (uint32_t i = 0; i < stack->depth; i++)
			if (!is_in(locations[stack->locations[i]].result, interpreter))
				kept[depth++] = stack->locations[i];
		stack->locations = kept;
		stack->depth = depth;
	}
	return NULL;
}
