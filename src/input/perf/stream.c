#include "input/perf/stream.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "base/pages.h"

enum {
	WINDOW_SIZE = 256 << 10, /* several of the largest record */
	RELEASE_STEP = 32 << 20,
	KEPT_SIZE = 512 << 20,
	LARGE_RECORD_SIZE = 1024,
	RECORDS_AHEAD = 4,
	PREFETCHED_BYTES = 256,
	TRACING_RECORD_SIZE = 16,
	FIRST_SIMPLEPERF_TYPE = 32768,
};

struct perf_stream perf_stream_over(const struct perf_file *file, const struct perf_part *part)
{
	return (struct perf_stream){
		.part = part,
		.big_endian = file->big_endian,
		.rest = part->records,
		.released = part->records.data,
	};
}

void perf_stream_keep_pages(struct perf_stream *stream)
{
	stream->released = span_after(stream->rest, MIN(stream->rest.size, KEPT_SIZE)).data;
}

void perf_stream_release(struct perf_stream *stream)
{
	ZSTD_freeDCtx(take_ptr(stream->inflater));
	free(take_ptr(stream->window));
}

/* A few of the tools' records are larger than their header can say. */
static uint64_t size_with_payload(const struct perf_stream *stream)
{
	const struct perf_header *header = &stream->header;
	struct cursor body = cursor_over_endian(span_after(stream->rest, PERF_HEADER_SIZE), stream->big_endian);
	if (header->type == TOOL_RECORD_TRACING_DATA && header->size <= TRACING_RECORD_SIZE)
		return header->size + (uint64_t)cursor_u32(&body);
	if (header->type == TOOL_RECORD_AUXTRACE) {
		uint64_t payload = cursor_u64(&body);
		return header->size + MIN(payload, stream->rest.size);
	}
	return header->size + (header->type > FIRST_SIMPLEPERF_TYPE ? (uint64_t)header->misc << 16 : 0);
}

static bool next_in_file(struct perf_stream *stream)
{
	bool has_header = perf_header_decode(stream->rest, stream->big_endian, &stream->header);
	uint64_t size =
		likely(stream->header.type < TOOL_RECORD_FIRST) ? stream->header.size : size_with_payload(stream);
	if (unlikely(!has_header || size > stream->rest.size)) {
		stream->is_damaged |= stream->rest.size || stream->inflated.size;
		return false;
	}
	stream->record = span_of(stream->rest.data, (size_t)size);
	stream->rest = span_after(stream->rest, (size_t)size);
	stream->lasts = true;
	/* Samples with stacks lie pages apart, which no processor foresees. Most are as large as the one before. */
	if (size >= LARGE_RECORD_SIZE)
		span_prefetch(
			span_head(span_after(stream->rest, RECORDS_AHEAD * stream->record.size), PREFETCHED_BYTES));
	/* A step behind, since samples that wait for their turn are read again. */
	if (unlikely(stream->record.data - stream->released >= 2 * (ptrdiff_t)RELEASE_STEP)) {
		blob_release_pages(stream->part->blob, span_of(stream->released, RELEASE_STEP));
		stream->released += RELEASE_STEP;
	}
	return true;
}

static bool next_in_window(struct perf_stream *stream)
{
	if (!perf_header_decode(stream->inflated, stream->big_endian, &stream->header)) {
		stream->is_damaged |= stream->inflated.size >= PERF_HEADER_SIZE;
		return false;
	}
	if (stream->header.size > stream->inflated.size)
		return false;
	stream->record = span_head(stream->inflated, stream->header.size);
	stream->inflated = span_after(stream->inflated, stream->header.size);
	stream->lasts = false;
	return true;
}

/* The payloads are one zstd stream, and records straddle them. */
static void fill_window(struct perf_stream *stream)
{
	if (stream->inflated.size)
		memmove(stream->window, stream->inflated.data, stream->inflated.size);
	ZSTD_outBuffer out = { stream->window, WINDOW_SIZE, stream->inflated.size };
	ZSTD_inBuffer in = { stream->packed.data, stream->packed.size, 0 };
	size_t status = ZSTD_decompressStream(stream->inflater, &out, &in);
	stream->is_out_of_memory |= ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation;
	stream->is_damaged |= ZSTD_isError(status) != 0;
	stream->inflated = span_of(stream->window, out.pos);
	stream->packed = span_after(stream->packed, in.pos);
	stream->inflater_has_more = stream->packed.size || out.pos == out.size;
}

static void take_payload(struct perf_stream *stream)
{
	if (!stream->inflater) {
		stream->inflater = ZSTD_createDCtx();
		stream->window = malloc(WINDOW_SIZE);
		stream->is_out_of_memory = !stream->inflater || !stream->window;
	}
	struct cursor body = cursor_over_endian(span_after(stream->record, PERF_HEADER_SIZE), stream->big_endian);
	stream->packed = stream->header.type == TOOL_RECORD_COMPRESSED ? cursor_rest(&body)
								       : cursor_take(&body, cursor_u64(&body));
	stream->is_damaged |= cursor_failed(&body);
	stream->inflater_has_more = true;
}

bool perf_stream_next(struct perf_stream *stream)
{
	for (;;) {
		if (stream->inflated.size && next_in_window(stream))
			return true;
		if (unlikely(stream->is_damaged || stream->is_out_of_memory))
			return false;
		if (stream->inflater_has_more) {
			fill_window(stream);
			continue;
		}
		if (!next_in_file(stream))
			return false;
		if (likely(stream->header.type != TOOL_RECORD_COMPRESSED &&
			   stream->header.type != TOOL_RECORD_COMPRESSED2))
			return true;
		take_payload(stream);
	}
}
