#include "base/io/text.h"

#include "base/time.h"

const uint8_t hex_digit_values[256] = {
	[0 ... '0' - 1] = 255,
	['0'] = 0,
	1,
	2,
	3,
	4,
	5,
	6,
	7,
	8,
	9,
	['9' + 1 ... 'A' - 1] = 255,
	['A'] = 10,
	11,
	12,
	13,
	14,
	15,
	['F' + 1 ... 'a' - 1] = 255,
	['a'] = 10,
	11,
	12,
	13,
	14,
	15,
	['f' + 1 ... 255] = 255,
};

bool text_next_line(struct span *rest, struct span *ret)
{
	/* Searching a window at a time keeps a file of lone CRs from being scanned to its end for every line. */
	enum {
		WINDOW = 256
	};
	if (rest->size == 0)
		return false;
	size_t length = 0;
	while (length < rest->size) {
		struct span window = span_head(span_after(*rest, length), WINDOW);
		const uint8_t *feed = memchr(window.data, '\n', window.size);
		const uint8_t *end = memchr(window.data, '\r', feed ? (size_t)(feed - window.data) : window.size);
		if (end || feed) {
			length = (size_t)((end ? end : feed) - rest->data);
			break;
		}
		length += window.size;
	}
	*ret = span_head(*rest, length);
	*rest = span_after(*rest, length);
	/* A serial console can double the CR of a CRLF. */
	size_t ending = span_starts_with(*rest, "\r\r\n") ? 3 : span_starts_with(*rest, "\r\n") ? 2 : 1;
	*rest = span_after(*rest, ending);
	return true;
}

#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool is_blank(uint8_t byte)
{
	return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static size_t leading_blank(struct span text)
{
	if (text.size == 0)
		return 0;
	if (text.data[0] < 0x80)
		return is_blank(text.data[0]);
	return span_starts_with(text, NO_BREAK_SPACE) ? 2 : span_starts_with(text, BYTE_ORDER_MARK) ? 3 : 0;
}

static struct span skip_blanks(struct span text)
{
	for (size_t size; (size = leading_blank(text));)
		text = span_after(text, size);
	return text;
}

struct span text_next_word(struct span *rest)
{
	struct span text = skip_blanks(*rest);
	size_t length = 0;
	while (length < text.size && !leading_blank(span_after(text, length)))
		length++;
	*rest = span_after(text, length);
	return span_head(text, length);
}

struct span text_trim(struct span text)
{
	text = skip_blanks(text);
	while (text.size) {
		if (is_blank(text.data[text.size - 1]))
			text.size--;
		else if (span_ends_with(text, NO_BREAK_SPACE))
			text.size -= 2;
		else
			break;
	}
	return text;
}

bool text_parse_hex(struct span text, uint64_t *ret)
{
	if (text.size > 2 && text.data[0] == '0' && (text.data[1] | 0x20) == 'x')
		text = span_after(text, 2);
	uint64_t value = 0;
	for (size_t i = 0; i < text.size; i++) {
		uint8_t digit = hex_digit_values[text.data[i]];
		if (digit > 15 || value >> 60)
			return false;
		value = value << 4 | digit;
	}
	*ret = value;
	return text.size > 0;
}

bool text_parse_decimal(struct span text, uint64_t *ret)
{
	uint64_t value = 0;
	for (size_t i = 0; i < text.size; i++) {
		uint8_t digit = hex_digit_values[text.data[i]];
		if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return false;
	}
	*ret = value;
	return text.size > 0;
}

bool text_parse_seconds(struct span text, uint64_t *ret)
{
	const uint8_t *point = text.size ? memchr(text.data, '.', text.size) : NULL;
	struct span whole = span_head(text, point ? (size_t)(point - text.data) : text.size);
	struct span fraction = span_after(text, whole.size + 1);
	uint64_t value = 0;
	if (whole.size ? !text_parse_decimal(whole, &value) : fraction.size == 0)
		return false;
	uint64_t nanoseconds = 0;
	uint64_t unit = NS_PER_SECOND;
	for (size_t i = 0; i < fraction.size; i++) {
		uint8_t digit = hex_digit_values[fraction.data[i]];
		if (digit > 9)
			return false;
		unit /= 10;
		nanoseconds += digit * unit;
	}
	return !__builtin_mul_overflow(value, NS_PER_SECOND, &value) &&
	       !__builtin_add_overflow(value, nanoseconds, ret);
}

bool text_parse_hex_bytes(struct span text, uint8_t *ret)
{
	if (text.size % 2)
		return false;
	for (size_t i = 0; i < text.size; i += 2) {
		uint8_t high = hex_digit_values[text.data[i]];
		uint8_t low = hex_digit_values[text.data[i + 1]];
		if ((high | low) > 15)
			return false;
		ret[i / 2] = (uint8_t)(high << 4 | low);
	}
	return true;
}

void text_format_hex_bytes(struct span bytes, char *ret)
{
	for (size_t i = 0; i < bytes.size; i++) {
		*ret++ = "0123456789abcdef"[bytes.data[i] >> 4];
		*ret++ = "0123456789abcdef"[bytes.data[i] & 15];
	}
	*ret = 0;
}

const char *path_basename(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}
