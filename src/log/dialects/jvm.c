/* The native frames of HotSpot's hs_err files. */
#include "log/dialects/readers.h"

/* "C  [libx.so+0x1139]  Java_Demo_call+0x19". V is the VM's own code. */
bool jvm_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FILE, .from_lowest_page = true };
	struct span before, place;
	if (!take_through(&line, "+0x", &before) || !take_hex(&line, &ret->offset) || !take_text(&line, "]"))
		return false;
	if (!take_last(&before, '[', &place))
		return false;
	before = text_trim(before);
	struct span letter = trailing(before, is_symbol_byte);
	if (place.size == 0 || !(span_is(letter, "C") || span_is(letter, "V")))
		return false;
	ret->object = place;
	ret->function = split_offset(text_trim(line), &ret->function_offset);
	return true;
}

/* Java's own frames come between native ones, so only these lines tell where a stack starts. */
bool jvm_read_facts(struct span line, struct log_facts *ret)
{
	ret->pc_follows = contains(line, "Native frames:") || contains(line, "Problematic frame:");
	return ret->pc_follows;
}
