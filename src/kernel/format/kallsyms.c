#include "kernel/format/kallsyms.h"

#include <endian.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/io/format.h"
#include "base/io/text.h"

enum {
	LONG_DIGITS = 16,
	SHORT_DIGITS = 8,
	NAME_COLUMN = LONG_DIGITS + sizeof(" T ") - 1,
};

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Eight lower-case digits at once, within one register. */
static inline bool parse_eight_digits(const uint8_t *text, uint64_t *ret)
{
	uint64_t word;
	memcpy(&word, text, sizeof(word));
	word = be64toh(word);
	uint64_t nibbles = ((word & EACH_BYTE(0x0f)) + (word >> 6 & EACH_BYTE(1)) * 9) & EACH_BYTE(0x0f);
	uint64_t letters = (nibbles + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);
	uint64_t spelled = nibbles + EACH_BYTE('0') + letters * ('a' - '0' - 10);
	nibbles = (nibbles | nibbles >> 4) & UINT64_C(0x00ff00ff00ff00ff);
	nibbles = (nibbles | nibbles >> 8) & UINT64_C(0x0000ffff0000ffff);
	*ret = (uint32_t)(nibbles | nibbles >> 16);
	return spelled == word;
}

/* How many bytes at the start are printable ASCII. One step covers most names, so the loop's exit is predicted. */
static inline size_t word_length(struct span text)
{
	size_t length = 0;
#ifdef __SSE2__
	for (; text.size - length >= 2 * sizeof(__m128i); length += 2 * sizeof(__m128i)) {
		const __m128i *next = (const void *)(text.data + length);
		__m128i first_printable = _mm_set1_epi8('!');
		uint32_t low = (uint32_t)_mm_movemask_epi8(_mm_cmplt_epi8(_mm_loadu_si128(next), first_printable));
		uint32_t high = (uint32_t)_mm_movemask_epi8(_mm_cmplt_epi8(_mm_loadu_si128(next + 1), first_printable));
		if (low | high)
			return length + (size_t)__builtin_ctz(low | high << 16);
	}
#endif
	while (length < text.size && (int8_t)text.data[length] > ' ')
		length++;
	return length;
}

/* A line exactly as a 64-bit kernel writes it. */
static inline bool read_clean_line(struct span rest, struct kallsyms_line *ret)
{
	uint64_t high, low;
	if (rest.size <= NAME_COLUMN || rest.data[LONG_DIGITS] != ' ' || rest.data[NAME_COLUMN - 1] != ' ' ||
	    rest.data[LONG_DIGITS + 1] <= ' ' || !parse_eight_digits(rest.data, &high) ||
	    !parse_eight_digits(rest.data + SHORT_DIGITS, &low))
		return false;
	ret->name = span_of(rest.data + NAME_COLUMN, word_length(span_after(rest, NAME_COLUMN)));
	ret->owner = (struct span){ 0 };
	size_t end = NAME_COLUMN + ret->name.size;
	if (end < rest.size && rest.data[end] == '\t') {
		struct span tag = span_after(rest, end + 1);
		tag.size = word_length(tag);
		if (tag.size < 3 || tag.data[0] != '[' || tag.data[tag.size - 1] != ']')
			return false;
		ret->owner = span_of(tag.data + 1, tag.size - 2);
		end += 1 + tag.size;
	}
	if (end == rest.size || rest.data[end] != '\n' || ret->name.size == 0)
		return false;
	ret->address = high << 32 | low;
	ret->type = rest.data[LONG_DIGITS + 1];
	ret->digits = LONG_DIGITS;
	ret->text = span_of(rest.data, end + 1);
	return true;
}

static bool read_address(struct span word, struct kallsyms_line *ret)
{
	/* Old kernels spell a hidden address as a null pointer. */
	if (span_is(word, "(null)")) {
		ret->digits = LONG_DIGITS;
		return true;
	}
	ret->digits = word.size > sizeof("0x") - 1 + SHORT_DIGITS ? LONG_DIGITS : SHORT_DIGITS;
	return word.size >= SHORT_DIGITS && text_parse_hex(word, &ret->address);
}

/* A last line without an ending may have lost part of its name, unless the name is one that nothing extends. */
static bool is_surely_whole(const struct kallsyms_line *line)
{
	return line->owner.size || span_is(line->name, "_etext") || span_is(line->name, "_einittext") ||
	       span_is(line->name, "_end");
}

static __attribute__((noinline)) bool read_any_line(struct kallsyms_reader *reader, struct kallsyms_line *ret)
{
	struct span start = reader->rest, words;
	text_next_line(&reader->rest, &words);
	bool ended = words.size < start.size;
	*ret = (struct kallsyms_line){ .text = span_head(start, start.size - reader->rest.size) };

	struct span address = text_next_word(&words);
	struct span type = text_next_word(&words);
	if (type.size != 1 || !read_address(address, ret))
		return false;
	ret->type = type.data[0];
	ret->name = text_next_word(&words);
	struct span tag = text_next_word(&words);
	if (tag.size > 2 && tag.data[0] == '[' && tag.data[tag.size - 1] == ']')
		ret->owner = span_of(tag.data + 1, tag.size - 2);

	bool garbled = ret->name.size == 0 || (tag.size && !ret->owner.size);
	if (garbled || (!ended && !is_surely_whole(ret))) {
		ret->name = (struct span){ 0 };
		ret->owner = reader->last_owner;
	}
	return true;
}

bool kallsyms_next(struct kallsyms_reader *reader, struct kallsyms_line *ret)
{
	while (reader->rest.size) {
		if (likely(read_clean_line(reader->rest, ret)))
			reader->rest = span_of(ret->text.data + ret->text.size, reader->rest.size - ret->text.size);
		else if (!read_any_line(reader, ret))
			continue;
		reader->last_owner = ret->owner;
		return true;
	}
	return false;
}

void kallsyms_format(struct buffer *out, const struct kallsyms_line *line)
{
	format_hex_padded(out, line->address, line->digits ? line->digits : LONG_DIGITS, '0');
	buffer_u8(out, ' ');
	buffer_u8(out, line->type);
	buffer_u8(out, ' ');
	buffer_append(out, line->name);
	if (line->owner.size) {
		buffer_text(out, "\t[");
		buffer_append(out, line->owner);
		buffer_u8(out, ']');
	}
	buffer_u8(out, '\n');
}
