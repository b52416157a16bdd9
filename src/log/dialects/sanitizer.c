/* The reports of AddressSanitizer and its kin. */
#include "log/dialects/readers.h"

/* "#0 0x55d0c0a01165 in run (/usr/bin/app+0x1165) (BuildId: 9f3c)". A sanitizer steps back into the call itself. */
bool sanitizer_next_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span before; take_through(&rest, "+0x", &before);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_FILE, .exact = true };
		const uint8_t *open = before.size ? memrchr(before.data, '(', before.size) : NULL;
		if (!open || !take_hex(&rest, &ret->offset) || !take_text(&rest, ")"))
			continue;
		ret->object = span_after(before, (size_t)(open - before.data) + 1);
		take_blanks(&rest);
		if (take_text(&rest, "(BuildId: "))
			ret->build_id = take_while(&rest, is_hex_digit);
		bool numbered = take_through(&before, "#", NULL);
		if (numbered && take_through(&before, " 0x", NULL))
			take_hex(&before, &ret->address);
		if (ret->object.size && (numbered || ret->build_id.size || contains(ret->object, "/"))) {
			*line = rest;
			return true;
		}
	}
	return false;
}

/* "==812==" */
bool sanitizer_read_facts(struct span line, struct log_facts *ret)
{
	if (!take_through(&line, "==", NULL))
		return false;
	struct span digits = take_while(&line, is_decimal_digit);
	ret->pid = take_text(&line, "==") ? pid_from(digits) : 0;
	return ret->pid;
}
