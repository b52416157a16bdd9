#include "base/io/format.h"

#include "base/io/text.h"
#include "base/time.h"

/* Appends room for the digits, after any padding, and gives its end. NULL without memory. */
static uint8_t *pad_for(struct buffer *out, size_t digit_count, size_t width, char pad)
{
	size_t size = MAX(width, digit_count);
	uint8_t *room = buffer_room(out, size);
	if (!room)
		return NULL;
	out->size += size;
	if (size > digit_count)
		memset(room, pad, size - digit_count);
	return room + size;
}

void format_decimal_padded(struct buffer *out, uint64_t value, size_t width, char pad)
{
	size_t count = 1;
	for (uint64_t power = 1; power <= value / 10; power *= 10)
		count++;
	for (uint8_t *end = pad_for(out, count, width, pad); end && count--; value /= 10)
		*--end = (uint8_t)('0' + value % 10);
}

void format_decimal(struct buffer *out, uint64_t value)
{
	format_decimal_padded(out, value, 0, ' ');
}

void format_hex_padded(struct buffer *out, uint64_t value, size_t width, char pad)
{
	size_t count = (size_t)(67 - __builtin_clzll(value | 1)) / 4;
	for (uint8_t *end = pad_for(out, count, width, pad); end && count--; value >>= 4)
		*--end = (uint8_t) "0123456789abcdef"[value & 15];
}

void format_hex(struct buffer *out, uint64_t value)
{
	format_hex_padded(out, value, 0, ' ');
}

void format_hex_bytes(struct buffer *out, struct span bytes)
{
	char *room = (char *)buffer_room(out, 2 * bytes.size + 1);
	if (room) {
		text_format_hex_bytes(bytes, room);
		out->size += 2 * bytes.size;
	}
}

void format_seconds(struct buffer *out, uint64_t time_ns, size_t decimals)
{
	static const uint32_t units[] = { 1000000000, 100000000, 10000000, 1000000, 100000, 10000, 1000, 100, 10, 1 };
	format_decimal(out, time_ns / NS_PER_SECOND);
	buffer_u8(out, '.');
	format_decimal_padded(out, (uint32_t)(time_ns % NS_PER_SECOND) / units[decimals], decimals, '0');
}

void format_size(struct buffer *out, uint64_t bytes)
{
	static const char *const units[] = { "B", "kB", "MB", "GB", "TB" };
	double value = (double)bytes;
	size_t unit = 0;
	for (; value >= 1000 && unit + 1 < ARRAY_SIZE(units); unit++)
		value /= 1000;
	buffer_printf(out, "%.*f %s", unit ? 1 : 0, value, units[unit]);
}

size_t utf8_decode(struct span text, uint32_t *ret)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	if (text.size == 0)
		return 0;
	uint8_t lead = text.data[0];
	size_t size = lead < 0x80 ? 1 : lead < 0xc0 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf8 ? 4 : 0;
	if (size == 0 || size > text.size)
		return 0;
	uint32_t code = size == 1 ? lead : lead & (0x7fU >> size);
	for (size_t i = 1; i < size; i++) {
		if ((text.data[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text.data[i] & 0x3fU);
	}
	if (code < smallest[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	*ret = code;
	return size;
}

/* C0 and C1 controls, line separators, and the characters that reorder what a terminal shows. */
static bool is_control(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* The high bit of some byte is set in the result if a byte of `word` is below `limit`. */
static uint64_t any_below(uint64_t word, uint8_t limit)
{
	return (word - EACH_BYTE(limit)) & ~word;
}

/* How much of the text is printable ASCII that needs no escape. Nearly all of it is, so test eight bytes at a time. */
static inline size_t plain_prefix(struct span text, bool json)
{
	size_t size = 0;
	for (uint64_t word; size + sizeof(word) <= text.size; size += sizeof(word)) {
		memcpy(&word, text.data + size, sizeof(word));
		uint64_t special = word | (word + EACH_BYTE(1)) | any_below(word, ' ');
		if (json)
			special |= any_below(word ^ EACH_BYTE('"'), 1) | any_below(word ^ EACH_BYTE('\\'), 1);
		if (special & EACH_BYTE(0x80))
			break;
	}
	for (; size < text.size; size++) {
		uint8_t byte = text.data[size];
		if (byte < ' ' || byte > '~' || (json && (byte == '"' || byte == '\\')))
			break;
	}
	return size;
}

/* Copies the plain prefix, and says whether anything is left. */
static inline bool copy_plain(struct buffer *out, struct span *text, bool json)
{
	size_t size = plain_prefix(*text, json);
	buffer_append(out, span_head(*text, size));
	*text = span_after(*text, size);
	return text->size > 0;
}

void format_text(struct buffer *out, struct span text)
{
	while (copy_plain(out, &text, false)) {
		uint32_t code;
		size_t size = utf8_decode(text, &code);
		if (size && !is_control(code)) {
			buffer_append(out, span_head(text, size));
		} else {
			size = 1;
			buffer_text(out, "\\x");
			format_hex_padded(out, text.data[0], 2, '0');
		}
		text = span_after(text, size);
	}
}

void format_json(struct buffer *out, struct span text)
{
	buffer_u8(out, '"');
	while (copy_plain(out, &text, true)) {
		uint32_t code;
		size_t size = utf8_decode(text, &code);
		if (size == 0 || is_control(code)) {
			buffer_text(out, "\\u");
			format_hex_padded(out, size ? code : 0xfffd, 4, '0');
		} else {
			if (code == '"' || code == '\\')
				buffer_u8(out, '\\');
			buffer_append(out, span_head(text, size));
		}
		text = span_after(text, MAX(size, 1));
	}
	buffer_u8(out, '"');
}
