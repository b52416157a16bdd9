/* What systemd-coredump writes to the journal, and coredumpctl shows. */
#include "log/dialects/readers.h"

/* "#0  0x00007f3a52c11234 run (libx.so + 0x1234)" */
bool systemd_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FILE, .from_lowest_page = true };
	uint64_t number;
	struct span place, function;
	if (!take_frame_number(&line, &number) || !text_parse_hex(text_next_word(&line), &ret->address) ||
	    !take_through(&line, " + 0x", &place) || !take_hex(&line, &ret->offset) || !take_text(&line, ")") ||
	    !take_through(&place, " (", &function))
		return false;
	ret->exact = number == 0;
	ret->object = place;
	function = text_trim(function);
	if (!span_is(function, "n/a"))
		ret->function = function;
	if (span_is(place, "n/a"))
		*ret = (struct log_frame){ .kind = LOG_FRAME_OPAQUE };
	return true;
}

/* "Module libx.so with build-id 9f3c", or before version 250 "Found module libx.so with build-id: 9f3c". */
bool systemd_read_facts(struct span line, struct log_facts *ret)
{
	struct span before;
	if (take_through(&line, " with build-id", &before)) {
		if (!take_through(&before, "Module ", NULL) && !take_through(&before, "module ", NULL))
			return false;
		take_text(&line, ":");
		take_blanks(&line);
		ret->file = text_trim(before);
		ret->build_id = take_while(&line, is_hex_digit);
		return true;
	}
	if (!take_through(&line, " dumped core", &before) || !take_through(&before, "Process ", NULL))
		return false;
	ret->starts_process = true;
	ret->pid = pid_from(take_while(&before, is_decimal_digit));
	return true;
}
