/* "name+0x10/0x40 [module]", as the kernel prints a symbol. */
#include "log/dialects/readers.h"

enum {
	SHORTEST_BARE_ADDRESS = 8, /* digits */
	LONGEST_MODULE_NAME = 64,
	LONGEST_MODULE_TAG = 128, /* with a build ID */
};

/* "[module]" or "[module BUILDID]" */
static void take_module(struct span *rest, struct log_frame *ret)
{
	struct span after = *rest;
	take_blanks(&after);
	if (!take_text(&after, "["))
		return;
	struct span name = take_while(&after, is_module_byte);
	take_blanks(&after);
	struct span build_id = take_while(&after, is_hex_digit);
	uint64_t number;
	/* On a line that was joined from several, the next frame's address or time stamp comes here. */
	bool is_number = contains(name, ".");
	is_number |= name.size >= SHORTEST_BARE_ADDRESS && text_parse_hex(name, &number);
	if (!take_text(&after, "]") || name.size == 0 || name.size > LONGEST_MODULE_NAME || is_number)
		return;
	ret->object = name;
	ret->build_id = build_id;
	*rest = after;
}

/* The line ends inside "[module]". */
static bool is_cut_module(struct span rest)
{
	take_blanks(&rest);
	return take_text(&rest, "[") && !span_starts_with(rest, "<") && rest.size < LONGEST_MODULE_TAG &&
	       !contains(rest, "]");
}

static bool is_address_punctuation(uint8_t byte)
{
	return byte == ' ' || byte == '>' || byte == ']' || byte == '(' || byte == '?';
}

/* The address that older kernels print just before the symbol, or zero. */
static uint64_t address_before(struct span before)
{
	before.size -= trailing(before, is_address_punctuation).size;
	struct span digits = trailing(before, is_hex_digit);
	uint64_t address;
	bool whole = digits.size == 2 * sizeof(uint32_t) || digits.size == 2 * sizeof(uint64_t);
	return whole && text_parse_hex(digits, &address) ? address : 0;
}

bool kernel_next_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span piece; take_through(&rest, "+0x", &piece);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_KERNEL,
					   .side = LOG_SIDE_KERNEL,
					   .symbol = trailing(piece, is_symbol_byte) };
		if (!ret->symbol.size || !take_hex(&rest, &ret->offset) || !take_text(&rest, "/0x") ||
		    !take_hex(&rest, &ret->size))
			continue;
		struct span before = span_head(*line, (size_t)(ret->symbol.data - line->data));
		ret->exact = ret->offset == 0;
		kernel_read_pc_label(before, ret);
		ret->unreliable = span_ends_with(text_trim(before), "?");
		ret->address = address_before(before);
		take_module(&rest, ret);
		if (!ret->object.size && is_cut_module(rest))
			return false;
		/* arm64 marks a PC that it took from saved registers. */
		ret->exact |= take_text(&rest, " (P)");
		*line = rest;
		return true;
	}
	return false;
}
