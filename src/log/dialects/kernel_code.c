/* "Code: 48 89 e5 <0f> 0b" and "Code: aa0003f3 d503201f (f9400260)". */
#include "log/dialects/readers.h"

bool log_line_code(struct span line, struct log_code *ret)
{
	if (!take_through(&line, "Code: ", NULL))
		return false;
	*ret = (struct log_code){ 0 };
	bool marked = false;
	for (struct span word; (word = text_next_word(&line)).size;) {
		bool is_pc = take_text(&word, "<") || take_text(&word, "(");
		struct span digits = take_while(&word, is_hex_digit);
		size_t size = digits.size / 2;
		uint64_t value;
		bool is_word = (digits.size == 2 || digits.size == 4 || digits.size == 8) &&
			       (!ret->size || size == ret->word_size) && text_parse_hex(digits, &value) &&
			       (is_pc ? span_is(word, ">") || span_is(word, ")") : word.size == 0);
		/* What follows may be a line that was cut, or joined to another. */
		if (!is_word || (is_pc && marked) || ret->size + size > sizeof(ret->bytes))
			break;
		ret->pc = is_pc ? ret->size : ret->pc;
		marked |= is_pc;
		ret->word_size = size;
		for (size_t i = 0; i < size; i++)
			ret->bytes[ret->size++] = (uint8_t)(value >> 8 * i);
	}
	return marked;
}
