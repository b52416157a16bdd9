/* The stack dump of clang, rustc and other programs that use LLVM. Unlike a sanitizer's, it has return addresses. */
#include "log/dialects/readers.h"

/* It pads an address to the width of a pointer, which a sanitizer does only by chance. */
static bool take_padded_address(struct span *line, uint64_t *ret)
{
	struct span word = text_next_word(line);
	return take_text(&word, "0x") && (word.size == 2 * sizeof(uint64_t) || word.size == 2 * sizeof(uint32_t)) &&
	       text_parse_hex(word, ret);
}

/* "#5 0x000055d0c0a01165 run (./app+0x1165)", where the name can be missing. */
bool llvm_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FILE };
	if (!take_frame_number(&line, NULL) || !take_padded_address(&line, &ret->address))
		return false;
	/* A sanitizer has "in" before a name, and two spaces without one. */
	if (span_starts_with(line, " in ") || (span_starts_with(line, "  (") && ret->address <= UINT32_MAX) ||
	    contains(line, "(BuildId: "))
		return false;
	struct span before;
	if (!take_through(&line, "+0x", &before) || !take_hex(&line, &ret->offset) || !take_text(&line, ")") ||
	    !take_last(&before, '(', &ret->object))
		return false;
	ret->function = text_trim(before);
	return ret->object.size;
}

/* Without a symbolizer: "3  libx.so 0x00007f3a52c11234 run + 21", or only the address. */
bool llvm_read_plain_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FILE };
	uint64_t number;
	if (!text_parse_decimal(text_next_word(&line), &number))
		return false;
	ret->object = text_next_word(&line);
	if (span_starts_with(ret->object, "0x") || !take_padded_address(&line, &ret->address))
		return false;
	line = text_trim(line);
	if (line.size == 0) {
		ret->kind = LOG_FRAME_OPAQUE;
		return true;
	}
	return take_through(&line, " + ", &ret->symbol) && text_parse_decimal(line, &ret->offset);
}
