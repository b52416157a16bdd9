#include "log/dialects/dialects.h"
#include "log/dialects/scan.h"

#define ESCAPE "\x1b["
#define NO_BREAK_SPACE "\xc2\xa0"

static bool is_colour_parameter(uint8_t byte)
{
	return is_decimal_digit(byte) || byte == ';' || byte == ':';
}

static void take_plain_text(struct span *line, struct buffer *out)
{
	if (take_text(line, ESCAPE)) {
		take_while(line, is_colour_parameter);
		*line = span_after(*line, 1);
	} else if (take_text(line, NO_BREAK_SPACE)) {
		buffer_u8(out, ' ');
	} else if (take_text(line, "+0X")) {
		buffer_text(out, "+0x");
	} else if (take_text(line, "/0X")) {
		buffer_text(out, "/0x");
	} else {
		buffer_u8(out, line->data[0]);
		*line = span_after(*line, 1);
	}
}

struct span log_plain_line(struct span line, struct buffer *scratch)
{
	if (!contains(line, ESCAPE) && !contains(line, NO_BREAK_SPACE) && !contains(line, "+0X"))
		return line;
	scratch->size = 0;
	while (line.size)
		take_plain_text(&line, scratch);
	return buffer_span(scratch);
}
