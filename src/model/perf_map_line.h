/* A JIT's perf map has lines of START SIZE NAME. */
#pragma once

#include "base/io/text.h"

struct perf_map_line {
	uint64_t start;
	uint64_t size;
	struct span name;
};

/* Moves past the next line of that shape. False at the end. */
static inline bool perf_map_next_line(struct span *text, struct perf_map_line *ret)
{
	for (struct span line; text_next_line(text, &line);) {
		line = text_trim(line);
		if (!text_parse_hex(text_next_word(&line), &ret->start) ||
		    !text_parse_hex(text_next_word(&line), &ret->size))
			continue;
		ret->name = text_trim(line);
		if (ret->size && ret->size <= UINT64_MAX - ret->start && ret->name.size)
			return true;
	}
	return false;
}

/* A buffered writer that is still running, or was killed, has stopped at a multiple of its buffer's size. */
static inline bool perf_map_may_be_cut(uint64_t file_size)
{
	return file_size % 4096 == 0;
}

static inline struct span perf_map_whole_lines(struct span text)
{
	while (text.size && text.data[text.size - 1] != '\n')
		text.size--;
	return text;
}
