#include "output/location.h"

#include "base/io/format.h"

/* Each `key` comes with the punctuation around it. */
static void json_text_field(struct buffer *out, const char *key, const char *value)
{
	if (value) {
		buffer_text(out, key);
		format_json(out, span_of_string(value));
	}
}

static void json_number_field(struct buffer *out, const char *key, uint64_t value)
{
	buffer_text(out, key);
	format_decimal(out, value);
}

static void json_hex_field(struct buffer *out, const char *key, uint64_t value)
{
	buffer_text(out, key);
	buffer_text(out, "\"0x");
	format_hex(out, value);
	buffer_u8(out, '"');
}

static void json_frame(struct buffer *out, const struct symv_frame *frame)
{
	size_t start = out->size;
	json_text_field(out, ",\"function\":", frame->function);
	json_text_field(out, ",\"file\":", frame->file);
	if (frame->line)
		json_number_field(out, ",\"line\":", frame->line);
	if (frame->column)
		json_number_field(out, ",\"column\":", frame->column);
	/* Whichever field came first, its comma becomes the brace. */
	if (out->size > start)
		out->data[start] = '{';
	else
		buffer_u8(out, '{');
	buffer_u8(out, '}');
}

static bool is_by_build_id(const struct symv_result *result)
{
	return (result->flags & SYMV_RESULT_NO_ADDRESS) && result->build_id_size;
}

void location_format_json(struct buffer *out, const struct symv_result *result)
{
	bool has_address = !is_by_build_id(result);
	if (has_address)
		json_hex_field(out, "{\"address\":", result->address);
	json_text_field(out, has_address ? ",\"object\":" : "{\"object\":", result->object);
	if (result->build_id_size) {
		buffer_text(out, has_address || result->object ? ",\"build_id\":\"" : "{\"build_id\":\"");
		format_hex_bytes(out, span_of(result->build_id, result->build_id_size));
		buffer_u8(out, '"');
	}
	if (result->flags & SYMV_RESULT_HAS_OFFSET)
		json_hex_field(out, ",\"offset\":", result->offset);
	if (result->symbol) {
		json_text_field(out, ",\"symbol\":", result->symbol);
		json_number_field(out, ",\"symbol_offset\":", result->symbol_offset);
	}
	if (result->frame_count)
		json_text_field(out, ",\"evidence\":", symv_evidence_name(result->evidence));
	buffer_text(out, ",\"frames\":[");
	for (size_t i = 0; i < result->frame_count; i++) {
		if (i)
			buffer_u8(out, ',');
		json_frame(out, &result->frames[i]);
	}
	buffer_u8(out, ']');
	for (size_t i = 0; i < result->alias_count; i++)
		json_text_field(out, i ? "," : ",\"aliases\":[", result->aliases[i]);
	if (result->alias_count)
		buffer_u8(out, ']');
	json_text_field(out, ",\"reason\":", symv_reason_name(result->reason));
	buffer_u8(out, '}');
}

void location_format_function(struct buffer *out, const struct symv_result *result)
{
	const char *function = result->frames[result->frame_count - 1].function;
	if (!function)
		function = result->symbol ? result->symbol : "??";
	format_name(out, function);
	if (!result->symbol)
		return;
	/* The offset is not from the function's entry when the compiler split this part off. */
	const char *part = strstr(result->symbol, ".cold");
	if (part && !strstr(function, ".cold"))
		format_name(out, part);
	buffer_text(out, "+0x");
	format_hex(out, result->symbol_offset);
}

static void text_place(struct buffer *out, const struct symv_frame *frame)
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
		text_place(out, &result->frames[count - 1]);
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
		text_place(out, frame);
		buffer_u8(out, '\n');
	}
}
