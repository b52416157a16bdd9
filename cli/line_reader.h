/*
 * Lines in batches. A program that writes one line and waits gets its answer at once, while a file or a fast writer
 * gives large batches, which are far cheaper to name.
 */
#pragma once

#include "base/io/buffer.h"

/* Set `fd` and `name`, and zero the rest. */
struct line_reader {
	int fd;
	const char *name;
	struct buffer pending;
	size_t consumed;
	bool started;
	bool ended;
};

void line_reader_release(struct line_reader *reader);

/*
 * Waits for at least one line, and gives every whole line that has arrived, for text_next_line(). Empty at the end of
 * the input. Valid until the next call. Marked UTF-16 is read to its end first, and given as UTF-8.
 */
must_check struct symv_error *line_reader_next(struct line_reader *reader, struct span *ret);
