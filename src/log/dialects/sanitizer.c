/* The reports of AddressSanitizer and its kin. */
#include "log/dialects/readers.h"

/* What stands between a frame's number and its file: "0x55d0c0a01165 in run", or ThreadSanitizer's "run a.c:5". */
static void read_address_and_function(struct span text, struct log_frame *ret)
{
	text = text_trim(text);
	struct span source;
	if (span_starts_with(text, "0x") && take_hex(&text, &ret->address)) {
		text = text_trim(text);
		if (take_text(&text, "in "))
			ret->function = text;
	} else if (take_last(&text, ' ', &source) && !span_is(text, "<null>")) {
		ret->function = text;
	}
}

/* "#0 0x55d0c0a01165 in run (/usr/bin/app+0x1165) (BuildId: 9f3c)". A sanitizer steps back into the call itself. */
bool sanitizer_next_frame(struct span *line, struct log_frame *ret)
{
	struct span rest = *line;
	for (struct span before; take_through(&rest, "+0x", &before);) {
		*ret = (struct log_frame){ .kind = LOG_FRAME_FILE, .exact = true };
		if (!take_last(&before, '(', &ret->object) || !take_hex(&rest, &ret->offset) || !take_text(&rest, ")"))
			continue;
		take_blanks(&rest);
		if (take_text(&rest, "(BuildId: "))
			ret->build_id = take_while(&rest, is_hex_digit);
		bool numbered = take_frame_number(&before, NULL);
		if (numbered)
			read_address_and_function(before, ret);
		else if (contains(before, "SUMMARY: ") && take_text(&rest, "in "))
			ret->function = text_trim(rest);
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
