/* Small steps through a line of text. Each take_ function moves past what it matches, and moves nothing otherwise. */
#pragma once

#include "base/io/text.h"

static inline bool is_decimal_digit(uint8_t byte)
{
	return byte >= '0' && byte <= '9';
}

static inline bool is_hex_digit(uint8_t byte)
{
	return hex_digit_values[byte] < 16;
}

static inline bool is_symbol_byte(uint8_t byte)
{
	return is_decimal_digit(byte) || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') || byte == '_' || byte == '.' ||
	       byte == '$';
}

static inline bool is_module_byte(uint8_t byte)
{
	return is_symbol_byte(byte) || byte == '-';
}

static inline bool take_text(struct span *rest, const char *text)
{
	if (!span_starts_with(*rest, text))
		return false;
	*rest = span_after(*rest, strlen(text));
	return true;
}

static inline struct span take_while(struct span *rest, bool (*accept)(uint8_t))
{
	size_t length = 0;
	while (length < rest->size && accept(rest->data[length]))
		length++;
	struct span taken = span_head(*rest, length);
	*rest = span_after(*rest, length);
	return taken;
}

static inline void take_blanks(struct span *rest)
{
	while (take_text(rest, " ") || take_text(rest, "\t")) {
	}
}

/* With or without 0x. */
static inline bool take_hex(struct span *rest, uint64_t *ret)
{
	struct span after = *rest;
	take_text(&after, "0x");
	if (!text_parse_hex(take_while(&after, is_hex_digit), ret))
		return false;
	*rest = after;
	return true;
}

/* Moves past the first `text` anywhere in `rest`, and gives what came before it unless `ret_before` is NULL. */
static inline bool take_through(struct span *rest, const char *text, struct span *ret_before)
{
	const uint8_t *found = rest->data ? memmem(rest->data, rest->size, text, strlen(text)) : NULL;
	if (!found)
		return false;
	size_t before = (size_t)(found - rest->data);
	if (ret_before)
		*ret_before = span_head(*rest, before);
	*rest = span_after(*rest, before + strlen(text));
	return true;
}

static inline bool contains(struct span text, const char *part)
{
	return take_through(&text, part, NULL);
}

/* The longest end of the text whose bytes are all accepted. */
static inline struct span trailing(struct span text, bool (*accept)(uint8_t))
{
	size_t start = text.size;
	while (start > 0 && accept(text.data[start - 1]))
		start--;
	return span_after(text, start);
}

static inline uint32_t pid_from(struct span digits)
{
	uint64_t pid;
	return text_parse_decimal(digits, &pid) && pid <= UINT32_MAX ? (uint32_t)pid : 0;
}

/* Splits at the last such byte: `text` keeps what is before it, and `ret_after` gets what follows. */
static inline bool take_last(struct span *text, uint8_t byte, struct span *ret_after)
{
	const uint8_t *found = text->size ? memrchr(text->data, byte, text->size) : NULL;
	if (!found)
		return false;
	*ret_after = span_after(*text, (size_t)(found - text->data) + 1);
	text->size = (size_t)(found - text->data);
	return true;
}

/* Decimal, or hex after 0x. */
static inline bool parse_offset(struct span text, uint64_t *ret)
{
	return span_starts_with(text, "0x") ? text_parse_hex(text, ret) : text_parse_decimal(text, ret);
}

/* The name in "name+16". Without an offset it is the whole text. */
static inline struct span split_offset(struct span text, uint64_t *ret_offset)
{
	struct span name = text, digits;
	return take_last(&name, '+', &digits) && parse_offset(digits, ret_offset) ? name : text;
}

/* Moves past the first "#12" that a blank follows. `ret` may be NULL. */
static inline bool take_frame_number(struct span *rest, uint64_t *ret)
{
	for (struct span after = *rest; take_through(&after, "#", NULL);) {
		uint64_t number;
		if (!text_parse_decimal(take_while(&after, is_decimal_digit), &number) ||
		    !(span_starts_with(after, " ") || span_starts_with(after, "\t")))
			continue;
		if (ret)
			*ret = number;
		*rest = after;
		return true;
	}
	return false;
}

static inline struct span file_name_of(struct span path)
{
	struct span name = path;
	take_last(&path, '/', &name);
	return name;
}
