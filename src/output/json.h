/*
 * The one writer of JSON. Each call adds a member to the open object, or with a NULL key an element to the open array,
 * and sees to the commas. Keys are the program's own, and are not escaped.
 */
#pragma once

#include "base/io/format.h"

struct json {
	struct buffer *out;
	bool needs_comma;
	bool is_in_html; /* no "<" is written, so that nothing can end a script element */
};

static inline void json_key(struct json *json, const char *key)
{
	if (json->needs_comma)
		buffer_u8(json->out, ',');
	json->needs_comma = true;
	if (key) {
		buffer_u8(json->out, '"');
		buffer_text(json->out, key);
		buffer_text(json->out, "\":");
	}
}

/* A value that was written earlier. With a NULL key, it may also be a run of members. */
static inline void json_copy(struct json *json, const char *key, struct span text)
{
	if (text.size) {
		json_key(json, key);
		buffer_append(json->out, text);
	}
}

static inline void json_begin_object(struct json *json, const char *key)
{
	json_copy(json, key, span_of_string("{"));
	json->needs_comma = false;
}

static inline void json_begin_array(struct json *json, const char *key)
{
	json_copy(json, key, span_of_string("["));
	json->needs_comma = false;
}

static inline void json_end_object(struct json *json)
{
	buffer_u8(json->out, '}');
	json->needs_comma = true;
}

static inline void json_end_array(struct json *json)
{
	buffer_u8(json->out, ']');
	json->needs_comma = true;
}

/* One object on a line of its own. */
static inline struct json json_begin_line(struct buffer *out)
{
	buffer_u8(out, '{');
	return (struct json){ .out = out };
}

static inline void json_end_line(struct json *json)
{
	buffer_text(json->out, "}\n");
}

static inline void json_number(struct json *json, const char *key, uint64_t value)
{
	json_key(json, key);
	format_decimal(json->out, value);
}

static inline void json_bool(struct json *json, const char *key, bool value)
{
	json_copy(json, key, span_of_string(value ? "true" : "false"));
}

static inline void json_null(struct json *json, const char *key)
{
	json_copy(json, key, span_of_string("null"));
}

void json_signed(struct json *json, const char *key, int64_t value);
/* With that many significant digits. The value must be finite. */
void json_real(struct json *json, const char *key, double value, int digits);
/* Invalid UTF-8 becomes U+FFFD. */
void json_text(struct json *json, const char *key, struct span text);
/* As format_name() shows it, for a reader who would print it. NULL is the empty string. */
void json_shown_name(struct json *json, const char *key, const char *name);

void json_base64(struct json *json, const char *key, struct span bytes);

/* These are strings, since such numbers can pass 2^53. */
void json_hex(struct json *json, const char *key, uint64_t value);
void json_seconds(struct json *json, const char *key, uint64_t time_ns);

/* These leave out a value that is unknown: NULL, zero or empty. */
void json_known_string(struct json *json, const char *key, const char *value);
void json_known_number(struct json *json, const char *key, uint64_t value);
void json_known_bytes(struct json *json, const char *key, struct span bytes);
