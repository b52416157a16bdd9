/*
 * The samples of a perf.data in time order. A first pass notes the earliest time in each block of samples. The second
 * reads a block only when that time is due, so it holds just the samples that are out of order, whether or not the
 * file has rounds.
 */
#pragma once

#include "input/perf/stream.h"

/* Of one part. All zeros is empty. */
struct perf_blocks {
	ARRAY(uint64_t) earliest_ns;
	size_t samples; /* in the last block */
	size_t bytes;
};

struct perf_timed_sample {
	const struct perf_attr *attr;
	struct perf_origin origin;
};

/* False if the stream's current record, a sample, is too damaged to place. */
static inline bool perf_sample_place(const struct perf_file *file, const struct perf_stream *stream,
				     struct perf_timed_sample *ret)
{
	struct perf_header header;
	ret->attr = perf_file_attr_of(file, PERF_RECORD_SAMPLE, stream->record);
	return ret->attr && perf_origin_decode(&ret->attr->layout, stream->record, &header, &ret->origin);
}

/* For each sample that could be placed. False without memory. */
must_check bool perf_blocks_add(struct perf_blocks *blocks, uint64_t time_ns, size_t size);
/* Ends the first pass. */
void perf_blocks_seal(struct perf_blocks *blocks);

typedef struct symv_error *perf_sample_visitor(void *context, const struct perf_attr *attr, struct span record,
					       bool lasts);

/* `blocks` has one entry for each of the file's parts. */
must_check struct symv_error *perf_visit_in_order(const struct perf_file *file, const struct perf_blocks *blocks,
						  perf_sample_visitor *visit, void *context);
