/*
 * Reading one line of a log. Each dialect is a file here, and a row of the table in dialects.c. A dialect knows only
 * text. It finds frames by their own shape, never by their column, so any prefix or quoting may come before them.
 */
#pragma once

#include "base/io/buffer.h"
#include "log/frame.h"

/* The line without a terminal's colours, a web page's no-break spaces, or an upper-case 0X. It may lie in `scratch`. */
struct span log_plain_line(struct span line, struct buffer *scratch);

/* Start with `{ .rest = line }`. */
struct log_frames {
	struct span rest;
	bool started;
	size_t dialect;
};

bool log_next_frame(struct log_frames *frames, struct log_frame *ret);

/* False if the line tells nothing. */
bool log_line_facts(struct span line, struct log_facts *ret);
/* In a report's header, or in a kernel's banner. */
struct log_build log_build_in(struct span text);
/* Zero if the line has none. */
uint64_t log_line_time(struct span line);
/* False if it is no "Code:" line. */
bool log_line_code(struct span line, struct log_code *ret);
