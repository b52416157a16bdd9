/* The lines of backtrace_symbols(). */
#include "log/dialects/readers.h"

enum {
	LOWEST_CODE_ADDRESS = 0x8000
};

static bool is_path_byte(uint8_t byte)
{
	return byte > ' ' && byte != '(' && byte != ')' && byte != '"' && byte != '\'' && byte != '>' && byte != '[' &&
	       byte != ']';
}

/* "path(symbol+0x15)[0x401165]", where the symbol, the offset or the parentheses can be missing. */
static bool read_glibc_place(struct span before, struct log_frame *ret)
{
	before.size -= span_ends_with(before, " ");
	if (span_ends_with(before, ")")) {
		before.size--;
		struct span place = trailing(before, is_path_byte);
		before.size -= place.size;
		if (!span_ends_with(before, "("))
			return false;
		before.size--;
		if (place.size && (!take_through(&place, "+", &ret->symbol) || !take_hex(&place, &ret->offset)))
			return false;
	}
	ret->object = trailing(before, is_path_byte);
	if (ret->object.size == 0 || span_ends_with(ret->object, ":"))
		*ret = (struct log_frame){ .kind = LOG_FRAME_ADDRESS, .address = ret->address };
	else if (!ret->symbol.size && !ret->offset)
		ret->offset = ret->address; /* it was not relocated */
	return true;
}

/* A boot log has "acpi_id[0xff]" and "address[0xfec00000] gsi_base[0]", which are not "app[0x401165]". */
static bool has_glibc_shape(struct span before, const struct log_frame *frame, struct span after)
{
	if (frame->address < LOWEST_CODE_ADDRESS)
		return false;
	return frame->kind == LOG_FRAME_ADDRESS || contains(frame->object, "/") ||
	       span_ends_with(text_trim(before), ")") || text_trim(after).size == 0;
}

bool glibc_next_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span before; take_through(&rest, "[0x", &before);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_FILE };
		if (take_hex(&rest, &ret->address) && take_text(&rest, "]") && read_glibc_place(before, ret) &&
		    has_glibc_shape(before, ret, rest)) {
			*line = rest;
			return true;
		}
	}
	return false;
}
