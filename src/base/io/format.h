/* Numbers and untrusted names as text. By hand, since printf would be most of a report's time. */
#pragma once

#include "base/io/buffer.h"

void format_decimal(struct buffer *out, uint64_t value);
/* Padded on the left with `pad` to `width`. */
void format_decimal_padded(struct buffer *out, uint64_t value, size_t width, char pad);
/* Lower case, without 0x. */
void format_hex(struct buffer *out, uint64_t value);
void format_hex_padded(struct buffer *out, uint64_t value, size_t width, char pad);
void format_hex_bytes(struct buffer *out, struct span bytes);
/* Seconds with 1 to 9 decimals, cut rather than rounded. */
void format_seconds(struct buffer *out, uint64_t time_ns, size_t decimals);
/* "812 B", "3.4 MB" */
void format_size(struct buffer *out, uint64_t bytes);

/* The size of the valid UTF-8 character that starts the text, or 0. */
size_t utf8_decode(struct span text, uint32_t *ret);

/* Control characters, direction overrides and invalid UTF-8 become \xNN, so that a name cannot drive a terminal. */
void format_text(struct buffer *out, struct span text);
/* A quoted JSON string. Invalid UTF-8 becomes U+FFFD. */
void format_json(struct buffer *out, struct span text);

static inline void format_name(struct buffer *out, const char *name)
{
	format_text(out, span_of_string(name));
}
