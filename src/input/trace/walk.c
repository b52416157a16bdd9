#include "input/trace/walk.h"

#include "input/merge_heap.h"
#include "model/sample.h"

/* From the kernel's ring_buffer.c. */
enum {
	TYPE_LONG_DATA = 0,
	TYPE_PADDING = 29,
	TYPE_TIME_EXTEND = 30,
	TYPE_TIME_STAMP = 31,
	TYPE_BITS = 5,
	DELTA_BITS = 27,
	TIME_STAMP_BITS = 59,
	WORD_SIZE = 4,
};
#define COMMIT_SIZE_MASK ((UINT32_C(1) << 27) - 1)
#define COMMIT_LOST_COUNT_STORED (UINT32_C(1) << 30)
#define COMMIT_LOST_EVENTS (UINT32_C(1) << 31)
#define CHUNK_LIMIT ((size_t)64 << 20)
#define RELEASE_STEP ((size_t)4 << 20)

struct stream_reader {
	struct trace_record record;
	struct cursor chunks; /* of a compressed stream */
	uint32_t chunks_left;
	struct buffer inflated;
	struct span pages;
	const uint8_t *released;
	struct cursor events; /* of the current page */
	uint64_t time;
	uint32_t lost;
};

struct trace_walk {
	const struct trace_file *file;
	struct stream_reader *readers;
	struct merge_heap heap;
	/* Of the reader at the top of the heap. */
	enum {
		TOP_FRESH,
		TOP_GIVEN,
		TOP_PEEKED,
		TOP_ENDED
	} top;
	const struct trace_stream *damaged;
	bool out_of_memory;
};

static bool next_chunk(struct trace_walk *walk, struct stream_reader *reader)
{
	if (reader->chunks_left == 0)
		return false;
	reader->chunks_left--;
	uint32_t packed_size = cursor_u32(&reader->chunks);
	uint32_t size = cursor_u32(&reader->chunks);
	struct span packed = cursor_take(&reader->chunks, packed_size);
	if (cursor_failed(&reader->chunks) || size > CHUNK_LIMIT) {
		walk->damaged = reader->record.stream;
		return false;
	}
	uint8_t *room = buffer_room(&reader->inflated, size);
	enum trace_inflation outcome =
		room ? trace_inflate(walk->file->compression, packed, room, size) : TRACE_INFLATION_NO_MEMORY;
	walk->out_of_memory |= outcome == TRACE_INFLATION_NO_MEMORY;
	if (outcome == TRACE_INFLATED)
		reader->pages = span_of(room, size);
	else
		walk->damaged = reader->record.stream;
	return outcome != TRACE_INFLATION_NO_MEMORY;
}

static void open_page(struct trace_walk *walk, struct stream_reader *reader, struct span page)
{
	const struct trace_formats *formats = &walk->file->formats;
	struct cursor c = cursor_over_endian(page, formats->big_endian);
	reader->time = cursor_u64(&c);
	uint32_t commit = (uint32_t)cursor_uint(&c, formats->long_size);
	reader->events = cursor_split(&c, commit & COMMIT_SIZE_MASK);
	if (cursor_failed(&c))
		walk->damaged = reader->record.stream;
	if (commit & COMMIT_LOST_EVENTS) {
		uint64_t count = commit & COMMIT_LOST_COUNT_STORED ? cursor_uint(&c, formats->long_size) : 0;
		reader->lost = count && count < SAMPLE_LOST_SOME ? (uint32_t)count : SAMPLE_LOST_SOME;
	}
}

static bool next_page(struct trace_walk *walk, struct stream_reader *reader)
{
	const struct trace_stream *stream = reader->record.stream;
	while (reader->pages.size < stream->page_size) {
		if (reader->pages.size && !walk->file->is_cut)
			walk->damaged = stream;
		if (!next_chunk(walk, reader))
			return false;
	}
	if (!stream->compressed && (size_t)(reader->pages.data - reader->released) >= RELEASE_STEP) {
		blob_release_pages(walk->file->blob, span_of(reader->released, RELEASE_STEP));
		reader->released += RELEASE_STEP;
	}
	open_page(walk, reader, span_head(reader->pages, stream->page_size));
	reader->pages = span_after(reader->pages, stream->page_size);
	return true;
}

/* False for the entries that only keep time or fill room. */
static bool read_entry(struct stream_reader *reader, bool big_endian)
{
	struct cursor *c = &reader->events;
	uint32_t header = cursor_u32(c);
	uint32_t type = big_endian ? header >> DELTA_BITS : header & ((1U << TYPE_BITS) - 1);
	uint64_t delta = big_endian ? header & ((1U << DELTA_BITS) - 1) : header >> TYPE_BITS;
	switch (type) {
	case TYPE_PADDING:
		reader->time += delta;
		cursor_skip(c, delta ? (uint64_t)cursor_u32(c) - WORD_SIZE : cursor_remaining(c));
		return false;
	case TYPE_TIME_EXTEND:
		reader->time += ((uint64_t)cursor_u32(c) << DELTA_BITS) + delta;
		return false;
	case TYPE_TIME_STAMP:
		reader->time = (reader->time >> TIME_STAMP_BITS << TIME_STAMP_BITS) +
			       ((uint64_t)cursor_u32(c) << DELTA_BITS) + delta;
		return false;
	case TYPE_LONG_DATA:
		reader->record.data = cursor_take_padded(c, (uint64_t)cursor_u32(c) - WORD_SIZE, WORD_SIZE);
		break;
	default:
		reader->record.data = cursor_take(c, (uint64_t)type * WORD_SIZE);
		break;
	}
	reader->time += delta;
	return !cursor_failed(c);
}

static uint64_t to_nanoseconds(const struct trace_file *file, uint64_t time)
{
	enum {
		HALF = 32
	};
	if (!file->tsc_multiplier || file->tsc_shift > HALF)
		return time;
	uint64_t low = (time & UINT32_MAX) * file->tsc_multiplier;
	uint64_t high = (time >> HALF) * file->tsc_multiplier;
	return (low >> file->tsc_shift) + (high << (HALF - file->tsc_shift));
}

static bool advance(struct trace_walk *walk, struct stream_reader *reader)
{
	do {
		if (cursor_failed(&reader->events))
			walk->damaged = reader->record.stream;
		while (!cursor_remaining(&reader->events)) {
			if (!next_page(walk, reader))
				return false;
		}
	} while (!read_entry(reader, walk->file->formats.big_endian));
	reader->record.time = to_nanoseconds(walk->file, reader->time);
	reader->record.lost_before = reader->lost;
	reader->lost = 0;
	return true;
}

struct symv_error *trace_walk_create(const struct trace_file *file, struct trace_walk **ret)
{
	auto_trace_walk struct trace_walk *walk = calloc(1, sizeof(*walk));
	if (!walk)
		return error_no_memory();
	walk->file = file;
	walk->readers = calloc(file->streams.count + 1, sizeof(*walk->readers));
	if (!walk->readers)
		return error_no_memory();
	for (size_t i = 0; i < file->streams.count; i++) {
		const struct trace_stream *stream = &file->streams.items[i];
		struct stream_reader *reader = &walk->readers[i];
		reader->record.stream = stream;
		if (stream->compressed) {
			reader->chunks = cursor_over_endian(stream->bytes, file->formats.big_endian);
			reader->chunks_left = cursor_u32(&reader->chunks);
		} else {
			reader->pages = stream->bytes;
			reader->released = stream->bytes.data;
		}
		if (advance(walk, reader) && !merge_heap_push(&walk->heap, reader->record.time, i))
			return error_no_memory();
	}
	*ret = take_ptr(walk);
	return NULL;
}

void trace_walk_destroy(struct trace_walk *walk)
{
	for (size_t i = 0; walk->readers && i < walk->file->streams.count; i++)
		buffer_release(&walk->readers[i].inflated);
	free(walk->readers);
	merge_heap_release(&walk->heap);
	free(walk);
}

static struct stream_reader *top_reader(const struct trace_walk *walk)
{
	return &walk->readers[merge_heap_top(&walk->heap)->value];
}

const struct trace_record *trace_walk_peek(struct trace_walk *walk)
{
	if (walk->top == TOP_GIVEN)
		walk->top = advance(walk, top_reader(walk)) ? TOP_PEEKED : TOP_ENDED;
	return walk->top == TOP_PEEKED ? &top_reader(walk)->record : NULL;
}

void trace_walk_drop_peeked(struct trace_walk *walk)
{
	walk->top = TOP_GIVEN;
}

const struct trace_record *trace_walk_next(struct trace_walk *walk)
{
	const struct trace_record *following = trace_walk_peek(walk);
	if (following)
		merge_heap_raise_top(&walk->heap, following->time);
	else if (walk->top == TOP_ENDED)
		merge_heap_pop(&walk->heap);
	walk->top = merge_heap_top(&walk->heap) ? TOP_GIVEN : TOP_FRESH;
	return walk->top == TOP_GIVEN ? &top_reader(walk)->record : NULL;
}

struct symv_error *trace_walk_status(const struct trace_walk *walk)
{
	if (walk->out_of_memory)
		return error_no_memory();
	if (walk->file->is_cut)
		return error_new(SYMV_ERROR_CORRUPT, "%s: cut short inside its events; every whole page was read",
				 walk->file->name);
	if (walk->damaged)
		return error_new(SYMV_ERROR_CORRUPT, "%s: some events of CPU %u are damaged, and were left out",
				 walk->file->name, walk->damaged->cpu);
	return NULL;
}
