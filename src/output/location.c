#include "output/location.h"

#include "profile/query/labels.h"

static bool is_by_build_id(const struct symv_result *result)
{
	return (result->flags & SYMV_RESULT_NO_ADDRESS) && result->build_id_size;
}

static void put_frame(struct json *json, const struct symv_frame *frame)
{
	json_begin_object(json, NULL);
	json_known_string(json, "function", frame->function);
	json_known_string(json, "file", frame->file);
	json_known_number(json, "line", frame->line);
	json_known_number(json, "column", frame->column);
	json_end_object(json);
}

void location_put_frames(struct json *json, const struct symv_frame *frames, size_t count)
{
	json_begin_array(json, "frames");
	for (size_t i = 0; i < count; i++)
		put_frame(json, &frames[i]);
	json_end_array(json);
}

void location_put_members(struct json *json, const struct symv_result *result)
{
	if (!(result->flags & SYMV_RESULT_NO_ADDRESS))
		json_hex(json, "address", result->address);
	json_known_string(json, "object", result->object);
	json_known_bytes(json, "build_id", span_of(result->build_id, result->build_id_size));
	if (result->flags & SYMV_RESULT_HAS_OFFSET)
		json_hex(json, "offset", result->offset);
	if (result->symbol) {
		json_known_string(json, "symbol", result->symbol);
		json_number(json, "symbol_offset", result->symbol_offset);
	}
	if (result->frame_count)
		json_known_string(json, "evidence", symv_evidence_name(result->evidence));
	location_put_frames(json, result->frames, result->frame_count);
	if (result->alias_count) {
		json_begin_array(json, "aliases");
		for (size_t i = 0; i < result->alias_count; i++)
			json_known_string(json, NULL, result->aliases[i]);
		json_end_array(json);
	}
	if (result->twins) {
		json_begin_array(json, "folded_with");
		for (size_t i = 0; i < result->twins->count; i++)
			json_known_string(json, NULL, result->twins->names[i]);
		json_end_array(json);
	}
	json_known_string(json, "reason", symv_reason_name(result->reason));
}

void location_format_function(struct buffer *out, const struct symv_result *result)
{
	const char *function = result->frames[result->frame_count - 1].function;
	if (!function)
		function = result->symbol ? result->symbol : "??";
	format_name(out, function);
	if (result->twins) {
		scoped(buffer_release) struct buffer twins = { 0 };
		format_twins(&twins, result);
		format_name(out, buffer_string(&twins));
		out->failed |= twins.failed;
	}
	if (!result->symbol)
		return;
	/* The offset is not from the function's entry when the compiler split this part off. */
	const char *part = strstr(result->symbol, ".cold");
	if (part && !strstr(function, ".cold"))
		format_name(out, part);
	buffer_text(out, "+0x");
	format_hex(out, result->symbol_offset);
}

void location_format_place(struct buffer *out, const struct symv_frame *frame)
{
	if (!frame->file)
		return;
	buffer_text(out, " at ");
	format_name(out, frame->file);
	if (!frame->line)
		return;
	buffer_u8(out, ':');
	format_decimal(out, frame->line);
	if (frame->column) {
		buffer_u8(out, ':');
		format_decimal(out, frame->column);
	}
}

static void text_object(struct buffer *out, const struct symv_result *result)
{
	if (!result->object && (!result->build_id_size || is_by_build_id(result)))
		return;
	buffer_text(out, " in ");
	if (result->object)
		format_name(out, result->object);
	else
		format_hex_bytes(out, span_of(result->build_id, result->build_id_size));
	if (result->flags & SYMV_RESULT_HAS_OFFSET) {
		buffer_text(out, "+0x");
		format_hex(out, result->offset);
	}
}

void location_format_text(struct buffer *out, const struct symv_result *result)
{
	size_t count = result->frame_count;
	if (is_by_build_id(result)) {
		format_hex_bytes(out, span_of(result->build_id, result->build_id_size));
		buffer_u8(out, '+');
	}
	buffer_text(out, "0x");
	format_hex(out, is_by_build_id(result) ? result->offset : result->address);
	buffer_u8(out, ' ');
	if (count) {
		location_format_function(out, result);
		location_format_place(out, &result->frames[count - 1]);
	} else {
		buffer_text(out, "??");
	}
	text_object(out, result);
	buffer_text(out, " (");
	format_name(out, count ? symv_evidence_name(result->evidence) : symv_reason_name(result->reason));
	buffer_text(out, ")\n");
	for (size_t i = 0; i < result->alias_count; i++) {
		buffer_text(out, "    same code as ");
		format_name(out, result->aliases[i]);
		buffer_u8(out, '\n');
	}
	for (size_t i = count; i > 1; i--) {
		const struct symv_frame *frame = &result->frames[i - 2];
		buffer_text(out, "    inlined ");
		format_name(out, frame->function ? frame->function : "??");
		location_format_place(out, frame);
		buffer_u8(out, '\n');
	}
}
