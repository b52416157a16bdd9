#include "log/answer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/io/format.h"
#include "base/io/text.h"
#include "identity/identity.h"
#include "kernel/names/role.h"
#include "log/user/user.h"
#include "output/location.h"
#include "resolve/capture.h"

enum {
	MOST_WARNINGS = 20,
	LONGEST_WARNING = 1024,
};

void log_sources_release(struct log_sources *sources)
{
	symv_batch_destroy(sources->batch);
	lookup_release(&sources->lookup);
	symv_capture_destroy(sources->capture);
	intern_release(&sources->said);
	for (size_t i = 0; i < sources->decoders.count; i++) {
		disasm_destroy(sources->decoders.items[i].disasm);
		symv_error_destroy(sources->decoders.items[i].failure);
	}
	free(sources->decoders.items);
	for (size_t i = 0; i < sources->code_files.count; i++)
		elf_unref(sources->code_files.items[i]);
	free(sources->code_files.items);
	map_release(&sources->code_numbers);
}

const char *log_mismatch_outcome(const struct log_sources *sources)
{
	return sources->force ? "it is used because of --force" : "frames are left alone, unless with --force";
}

void log_warn(struct log_sources *sources, const char *format, ...)
{
	char message[LONGEST_WARNING];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	size_t said = sources->said.keys.count;
	if (said < MOST_WARNINGS && intern(&sources->said, span_of_string(message)) >= said)
		notice_warn(&sources->store->notices, "%s", message);
}

/* A kernel that was built outside its source tree has two roots, and the second shows in assembly and headers. */
static const char *without_root(const char *path, const char *root)
{
	const char *top = root ? strstr(path, "/arch/") ?: strstr(path, "/include/linux/") : NULL;
	if (root && root[0] && span_starts_with(span_of_string(path), root))
		path += strlen(root);
	else if (top)
		path = top + 1;
	while (path[0] == '.' && path[1] == '/')
		path += 2;
	return path;
}

static void start_place(struct log_answer *answer)
{
	if (answer->count++)
		buffer_text(&answer->text, " | ");
}

void log_answer_add_frames(struct log_answer *answer, const struct symv_frame *frames, size_t count)
{
	if (count == 0 || !frames[0].file)
		return;
	start_place(answer);
	answer->is_in_tracepoint |= kernel_is_inlined_tracepoint(frames, count);
	for (size_t i = 0; i < count; i++) {
		if (i)
			buffer_text(&answer->text, ", inlined in ");
		format_name(&answer->text, frames[i].function ?: "??");
		if (!frames[i].file)
			continue;
		buffer_text(&answer->text, " at ");
		format_name(&answer->text, without_root(frames[i].file, answer->source_root));
		buffer_u8(&answer->text, ':');
		format_decimal(&answer->text, frames[i].line);
	}
}

void log_answer_add_result(struct log_answer *answer, const struct symv_result *result)
{
	if (result->frame_count == 0 || result->frames[0].file) {
		log_answer_add_frames(answer, result->frames, result->frame_count);
		return;
	}
	start_place(answer);
	location_format_function(&answer->text, result);
}

struct symv_error *log_symbolize(struct log_sources *sources, const struct symv_location *location,
				 const struct symv_result **ret)
{
	TRY(symv_symbolize(sources->batch, location, 1));
	*ret = symv_batch_result(sources->batch, 0);
	return NULL;
}

/* A module that is loaded again is another object, even if it is the same build. */
static bool is_same_code(const struct symv_location *a, const struct symv_location *b)
{
	return a->offset == b->offset &&
	       (a->object == b->object || (a->object->info->kind == OBJECT_MODULE &&
					   build_id_matches(a->object->info->build_id, b->object->info->build_id)));
}

struct symv_error *log_answer_by_name(struct log_sources *sources, struct lookup *lookup, const struct log_frame *frame,
				      struct span owner, struct log_answer *answer)
{
	struct lookup_query query = { frame->symbol, frame->offset, frame->size, owner, .returns = !frame->exact };
	TRY(lookup_run(lookup, &query));
	const struct symv_location *previous = NULL;
	size_t candidates = 0;
	for (size_t i = 0; i < lookup->matches.count; i++) {
		const struct lookup_match *match = &lookup->matches.items[i];
		bool is_kernel = object_is_kernel_code(match->location.object->info->kind);
		/* An offset counts from one symbol, not from its variants. Many processes can map that symbol. */
		if (!span_is(frame->symbol, match->symbol) || match->location.reason ||
		    frame->side == (is_kernel ? LOG_SIDE_USER : LOG_SIDE_KERNEL) ||
		    (previous && is_same_code(previous, &match->location)))
			continue;
		previous = &match->location;
		candidates++;
		const struct symv_result *result;
		if (!is_kernel) {
			TRY(log_add_user_place(sources, frame, *previous, answer));
			continue;
		}
		TRY(log_symbolize(sources, previous, &result));
		/* A symbol without a size, such as _etext, matches any offset. */
		if (!match->size && (!result->symbol || result->symbol_offset != frame->offset)) {
			candidates--;
			continue;
		}
		log_answer_add_frames(answer, result->frames, result->frame_count);
	}
	answer->findings.is_known |= candidates > 0;
	if (candidates > 1)
		answer->findings.fit = LOG_FIT_UNKNOWN;
	if (answer->count && candidates > answer->count)
		answer->doubt = "or a namesake without lines";
	return NULL;
}

struct log_build_id log_build_id_parse(struct span hex)
{
	struct log_build_id id = { 0 };
	if (hex.size <= 2 * sizeof(id.bytes) && text_parse_hex_bytes(hex, id.bytes))
		id.size = hex.size / 2;
	return id;
}
