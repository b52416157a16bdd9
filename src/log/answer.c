#include "log/answer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/io/format.h"
#include "base/io/text.h"
#include "output/location.h"
#include "resolve/capture.h"

enum {
	MOST_WARNINGS = 20,
	LONGEST_WARNING = 1024,
};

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

struct symv_error *log_answer_by_name(struct log_sources *sources, struct lookup *lookup, const struct log_frame *frame,
				      struct span owner, struct log_answer *answer)
{
	struct lookup_query query = { frame->symbol, frame->offset, frame->size, owner, .returns = !frame->exact };
	TRY(lookup_run(lookup, &query));
	const struct symv_location *previous = NULL;
	for (size_t i = 0; i < lookup->matches.count; i++) {
		const struct lookup_match *match = &lookup->matches.items[i];
		/* An offset counts from one symbol, not from its variants. Many processes can map that symbol. */
		if (!span_is(frame->symbol, match->symbol) || match->location.reason ||
		    (previous && previous->object == match->location.object &&
		     previous->offset == match->location.offset))
			continue;
		previous = &match->location;
		const struct symv_result *result;
		TRY(log_symbolize(sources, previous, &result));
		log_answer_add_frames(answer, result->frames, result->frame_count);
	}
	return NULL;
}

struct log_build_id log_build_id_parse(struct span hex)
{
	struct log_build_id id = { 0 };
	if (hex.size <= 2 * sizeof(id.bytes) && text_parse_hex_bytes(hex, id.bytes))
		id.size = hex.size / 2;
	return id;
}
