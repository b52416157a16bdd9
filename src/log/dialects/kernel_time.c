/* The time that the kernel gave a line. */
#include "log/dialects/readers.h"

static bool is_time_byte(uint8_t byte)
{
	return is_decimal_digit(byte) || byte == '.';
}

/* /dev/kmsg has "4,812,1234567,-;", in microseconds. */
static uint64_t read_record_time(struct span line)
{
	struct span field = { 0 };
	for (int i = 0; i < 3; i++)
		if (!(field = take_while(&line, is_decimal_digit)).size || !take_text(&line, ","))
			return 0;
	uint64_t us;
	return text_parse_decimal(field, &us) && us < UINT64_MAX / 1000 ? us * 1000 : 0;
}

uint64_t log_line_time(struct span line)
{
	/* A time before "kernel:" is that at which a daemon read the line. */
	take_through(&line, "kernel: ", NULL);
	struct span rest = line;
	while (take_through(&rest, "[", NULL)) {
		take_blanks(&rest);
		struct span seconds = take_while(&rest, is_time_byte);
		uint64_t time_ns;
		if (contains(seconds, ".") && take_text(&rest, "]") && text_parse_seconds(seconds, &time_ns))
			return time_ns;
	}
	return read_record_time(line);
}
