/* An address for which the kernel had no symbol. */
#include "log/dialects/readers.h"

/* What is left of "name+0x10/0x40" on a line that was cut, or ARM's "(name)", but not the label of another field. */
static bool starts_with_name(struct span rest)
{
	take_text(&rest, "? ");
	struct span name = take_while(&rest, is_symbol_byte);
	if (name.size == 0)
		return span_starts_with(rest, "(");
	take_blanks(&rest);
	return rest.size == 0 || rest.data[0] == '+' || rest.data[0] == '>' ||
	       (rest.data[0] == '[' && !span_starts_with(rest, "[<"));
}

/* "[<ffffffff81000000>]", from a kernel without kallsyms. */
bool kernel_next_address(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	while (take_through(&rest, "[<", NULL)) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_ADDRESS };
		struct span before = span_head(*line, line->size - rest.size);
		if (!take_hex(&rest, &ret->address) || !take_text(&rest, ">]"))
			continue;
		take_blanks(&rest);
		/* /proc/PID/stack hides the first and, where it has no symbol, prints the address again. */
		if (span_starts_with(rest, "0x"))
			take_hex(&rest, &ret->address);
		if (ret->address == 0 || starts_with_name(rest))
			continue;
		kernel_read_pc_label(before, ret);
		*line = rest;
		return true;
	}
	return false;
}

/* "RIP: 0010:0xffffffffc0170c48", from code that has no symbol. */
bool kernel_read_bare_pc(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_ADDRESS };
	struct span before;
	if (!take_through(&line, "0x", &before) || contains(before, "WARNING:") || span_ends_with(before, "+") ||
	    !take_hex(&line, &ret->address) || text_trim(line).size)
		return false;
	kernel_read_pc_label(before, ret);
	return ret->exact;
}
