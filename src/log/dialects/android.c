/* Android's tombstones, and their copies in logcat. */
#include "log/dialects/readers.h"

/* "(run+12)", where the name can hold parentheses of its own. The offset is decimal. */
static void read_function(struct span text, struct log_frame *ret)
{
	if (take_text(&text, "(offset "))
		take_through(&text, ")", NULL);
	text = text_trim(text);
	if (!span_ends_with(text, ")") || !take_text(&text, "("))
		return;
	text.size--;
	ret->function = split_offset(text, &ret->function_offset);
}

/*
 * "#01 pc 0000000000001233  /data/app/base.apk!libx.so (offset 0x1000) (run+12) (BuildId: 9f3c)". The pc is an address
 * of the ELF file, even inside an archive, and the unwinder has moved a caller's back into its call.
 */
bool android_read_frame(struct span line, struct log_frame *ret)
{
	*ret = (struct log_frame){ .kind = LOG_FRAME_FILE, .exact = true };
	if (!take_frame_number(&line, NULL) || !span_is(text_next_word(&line), "pc") ||
	    !text_parse_hex(text_next_word(&line), &ret->offset))
		return false;
	struct span before;
	if (take_through(&line, "(BuildId: ", &before)) {
		ret->build_id = take_while(&line, is_hex_digit);
		if (!take_text(&line, ")"))
			return false;
		line = before;
	}
	ret->object = text_next_word(&line);
	take_through(&ret->object, "!", NULL);
	read_function(text_trim(line), ret);
	/* "<unknown>", "[anon:dalvik-main space]" */
	if (ret->object.size == 0 || ret->object.data[0] == '<' || ret->object.data[0] == '[')
		*ret = (struct log_frame){ .kind = LOG_FRAME_OPAQUE };
	return true;
}
