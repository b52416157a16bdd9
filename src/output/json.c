#include "output/json.h"

enum {
	NANOSECOND_DECIMALS = 9
};

void json_signed(struct json *json, const char *key, int64_t value)
{
	json_key(json, key);
	if (value < 0)
		buffer_u8(json->out, '-');
	format_decimal(json->out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_real(struct json *json, const char *key, double value, int digits)
{
	json_key(json, key);
	buffer_printf(json->out, "%.*g", digits, value);
}

static void put_text_for_html(struct buffer *out, struct span text)
{
	scoped(buffer_release) struct buffer quoted = { 0 };
	format_json(&quoted, text);
	out->failed |= quoted.failed;
	for (size_t i = 0; i < quoted.size; i++) {
		if (quoted.data[i] == '<')
			buffer_text(out, "\\u003c");
		else
			buffer_u8(out, quoted.data[i]);
	}
}

void json_text(struct json *json, const char *key, struct span text)
{
	json_key(json, key);
	(json->is_in_html ? put_text_for_html : format_json)(json->out, text);
}

void json_shown_name(struct json *json, const char *key, const char *name)
{
	scoped(buffer_release) struct buffer shown = { 0 };
	format_name(&shown, name);
	json->out->failed |= shown.failed;
	json_text(json, key, buffer_span(&shown));
}

void json_hex(struct json *json, const char *key, uint64_t value)
{
	json_key(json, key);
	buffer_text(json->out, "\"0x");
	format_hex(json->out, value);
	buffer_u8(json->out, '"');
}

void json_seconds(struct json *json, const char *key, uint64_t time_ns)
{
	json_key(json, key);
	buffer_u8(json->out, '"');
	format_seconds(json->out, time_ns, NANOSECOND_DECIMALS);
	buffer_u8(json->out, '"');
}

void json_known_string(struct json *json, const char *key, const char *value)
{
	if (value)
		json_text(json, key, span_of_string(value));
}

void json_known_number(struct json *json, const char *key, uint64_t value)
{
	if (value)
		json_number(json, key, value);
}

void json_known_bytes(struct json *json, const char *key, struct span bytes)
{
	if (bytes.size == 0)
		return;
	json_key(json, key);
	buffer_u8(json->out, '"');
	format_hex_bytes(json->out, bytes);
	buffer_u8(json->out, '"');
}

void json_base64(struct json *json, const char *key, struct span bytes)
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	json_key(json, key);
	buffer_u8(json->out, '"');
	for (size_t i = 0; i < bytes.size; i += 3) {
		size_t count = MIN(bytes.size - i, 3);
		uint32_t group = 0;
		for (size_t j = 0; j < count; j++)
			group |= (uint32_t)bytes.data[i + j] << (16 - 8 * j);
		for (size_t j = 0; j < 4; j++)
			buffer_u8(json->out, (uint8_t)(j <= count ? digits[group >> (18 - 6 * j) & 0x3f] : '='));
	}
	buffer_u8(json->out, '"');
}
