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
