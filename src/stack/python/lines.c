#include "stack/python/reader.h"

enum {
	NO_LINE_OF_3_10 = -128,
	INSTRUCTION_SIZE = 2,

	/* From 3.11, an entry's first byte has its form and how many instructions it covers. */
	ENTRY_START = 0x80,
	FORM_SAME_LINE_WITH_COLUMNS = 10, /* the next two add one line and two */
	FORM_NO_COLUMNS = 13,
	FORM_LONG = 14,
	FORM_NO_LINE = 15,
	DIGIT_BITS = 6,
	MORE_DIGITS = 1 << DIGIT_BITS,
};

static uint32_t as_line(int64_t line)
{
	return line > 0 && line <= INT32_MAX ? (uint32_t)line : 0;
}

/* Pairs of bytes: how much code an entry covers, and how the line changes. */
uint32_t python_line_of_3_10(struct span table, uint32_t first_line, int64_t index)
{
	int64_t line = first_line, end = 0;
	if (index < 0)
		return as_line(line);
	for (size_t i = 0; i + 1 < table.size; i += 2) {
		int change = table.data[i + 1] - (table.data[i + 1] > INT8_MAX ? UINT8_MAX + 1 : 0);
		line += change == NO_LINE_OF_3_10 ? 0 : change;
		end += table.data[i];
		if (index * INSTRUCTION_SIZE < end)
			return change == NO_LINE_OF_3_10 ? 0 : as_line(line);
	}
	return 0;
}

static int64_t read_change(struct cursor *c)
{
	uint64_t value = 0;
	uint8_t byte = MORE_DIGITS;
	for (unsigned int shift = 0; byte & MORE_DIGITS && shift < 32; shift += DIGIT_BITS) {
		byte = cursor_u8(c);
		value |= (uint64_t)(byte & (MORE_DIGITS - 1)) << shift;
	}
	return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

uint32_t python_line(struct span table, uint32_t first_line, int64_t index)
{
	int64_t line = first_line, end = 0;
	if (index < 0)
		return as_line(line);
	for (struct cursor c = cursor_over(table); cursor_remaining(&c);) {
		uint8_t byte = cursor_u8(&c);
		if (!(byte & ENTRY_START)) /* columns */
			continue;
		int form = byte >> 3 & 0xf;
		if (form == FORM_NO_COLUMNS || form == FORM_LONG)
			line += read_change(&c);
		else if (form > FORM_SAME_LINE_WITH_COLUMNS && form < FORM_NO_COLUMNS)
			line += form - FORM_SAME_LINE_WITH_COLUMNS;
		end += (byte & 7) + 1;
		if (index < end)
			return form == FORM_NO_LINE || cursor_failed(&c) ? 0 : as_line(line);
	}
	return 0;
}
