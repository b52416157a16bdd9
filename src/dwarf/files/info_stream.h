/*
 * One pass over a compressed .debug_info, which is a single stream. Threads take turns to inflate a window of units
 * each, and read it while the next one inflates. The pass ends with the last unit that is wanted, and keeps none.
 */
#pragma once

#include "base/threads/turns.h"
#include "dwarf/files/file.h"

/* All zeros is none. */
struct info_stream {
	struct debug_file *file;
	struct inflater *inflater;
	uint64_t position;
	struct buffer passed; /* takes what no window wants */
	struct debug_file other_sections;

	struct turns turns;
	atomic_bool is_damaged; /* then nothing that it gave can be trusted */
};

/* One thread's. All zeros is empty. */
struct info_window {
	struct debug_file file;
	struct buffer bytes;
};

/* Leaves `inflater` NULL where the section is better inflated whole, or cannot be in pieces. */
must_check struct symv_error *info_stream_open(struct debug_file *file, struct info_stream *ret);
void info_stream_release(struct info_stream *stream);
/* Passes on to the first window's start, and loads the other sections meanwhile. */
must_check struct symv_error *info_stream_start(struct info_stream *stream, uint64_t offset, unsigned int threads);
/* Waits for the earlier turns, which count from zero. Their windows must lie before this one. */
must_check struct symv_error *info_stream_take(struct info_stream *stream, size_t turn, uint64_t start, uint64_t end,
					       struct info_window *window);
