/* The records of one part of a perf.data, in the file's order, with compressed ones unpacked. */
#pragma once

#include "input/perf/file.h"

struct perf_stream {
	/* The current record, with any payload that follows it. */
	struct perf_header header;
	struct span record;
	bool lasts; /* it lies in the file; otherwise the next call overwrites it */

	bool is_damaged; /* it ended inside a record, or at one that makes no sense */
	bool is_out_of_memory;

	const struct perf_part *part;
	bool big_endian;
	struct span rest;
	const uint8_t *released;
	struct ZSTD_DCtx_s *inflater;
	struct span packed;
	bool inflater_has_more;
	uint8_t *window;
	struct span inflated; /* what is still to be read of the window */
};

struct perf_stream perf_stream_over(const struct perf_file *file, const struct perf_part *part);
/* Leaves the first pages mapped, for a stream that will follow. Call it before reading. */
void perf_stream_keep_pages(struct perf_stream *stream);
void perf_stream_release(struct perf_stream *stream);
/* False at the end. */
bool perf_stream_next(struct perf_stream *stream);
