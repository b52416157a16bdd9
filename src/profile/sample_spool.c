#include "profile/sample_spool.h"

#include "base/cursor.h"
#include "base/io/file.h"
#include "base/io/format.h"

#define SPOOL_NAME "a temporary file in $TMPDIR"

enum {
	BLOCK_SIZE = 1 << 20
};

void sample_spool_release(struct sample_spool *spool)
{
	buffer_release(&spool->recent);
	if (spool->spilled_size)
		close(spool->fd);
}

/* A block in the file is its size, and then whole records. */
static struct symv_error *spill(struct sample_spool *spool)
{
	uint64_t size = spool->recent.size;
	if (spool->spilled_size == 0)
		TRY(file_open_scratch(&spool->fd));
	spool->spilled_size += sizeof(size) + size;
	TRY(file_write(spool->fd, SPOOL_NAME, span_of(&size, sizeof(size))));
	TRY(file_write(spool->fd, SPOOL_NAME, buffer_span(&spool->recent)));
	spool->recent.size = 0;
	return NULL;
}

struct symv_error *sample_spool_add(struct sample_spool *spool, const struct profile_sample *sample,
				    const struct text_place *places, uint32_t place_count)
{
	buffer_append(&spool->recent, span_of(sample, sizeof(*sample)));
	buffer_append(&spool->recent, sample->text);
	buffer_append(&spool->recent, span_of(&place_count, sizeof(place_count)));
	buffer_append(&spool->recent, span_of(places, place_count * sizeof(*places)));
	TRY(buffer_check(&spool->recent));
	return spool->recent.size < BLOCK_SIZE ? NULL : spill(spool);
}

static struct symv_error *read_back(const struct sample_spool *spool, uint64_t *offset, void *data, size_t size)
{
	size_t count;
	TRY(file_read_at(spool->fd, SPOOL_NAME, *offset, data, size, &count));
	if (count < size)
		return error_corrupt(SPOOL_NAME, *offset, "cut short");
	*offset += size;
	return NULL;
}

struct reader {
	const struct sample_spool *spool;
	uint64_t offset;
	bool in_recent;
	struct buffer block;
	struct cursor records;
	const struct profile_location *locations;
	struct profile_sample next;
	struct buffer named_text;
	bool ended;
};

static struct symv_error *load_block(struct reader *reader)
{
	const struct sample_spool *spool = reader->spool;
	reader->in_recent = reader->offset == spool->spilled_size;
	if (reader->in_recent) {
		reader->records = cursor_over(buffer_span(&spool->recent));
		return NULL;
	}
	uint64_t size;
	TRY(read_back(spool, &reader->offset, &size, sizeof(size)));
	uint8_t *room = buffer_room(&reader->block, (size_t)size);
	if (!room)
		return error_no_memory();
	reader->records = cursor_over(span_of(room, (size_t)size));
	return read_back(spool, &reader->offset, room, (size_t)size);
}

static void format_place(struct buffer *out, const struct symv_result *result, uint32_t flags)
{
	if (!result->symbol) {
		buffer_text(out, flags & TEXT_ADDRESS_BARE ? "" : "0x");
		format_hex(out, result->address);
		return;
	}
	buffer_text(out, result->symbol);
	if (flags & TEXT_ADDRESS_WITH_OFFSET) {
		buffer_text(out, "+0x");
		format_hex(out, result->symbol_offset);
	}
}

static struct symv_error *put_names_in_text(struct reader *reader, uint32_t place_count)
{
	struct span text = reader->next.text;
	struct buffer *out = &reader->named_text;
	size_t copied = out->size = 0;
	for (uint32_t i = 0; i < place_count; i++) {
		struct text_place place;
		cursor_copy(&reader->records, &place, sizeof(place));
		buffer_append(out, span_after(span_head(text, place.position), copied));
		copied = place.position;
		format_place(out, reader->locations[place.location].result, place.flags);
	}
	buffer_append(out, span_after(text, copied));
	reader->next.text = buffer_span(out);
	return buffer_check(out);
}

static struct symv_error *advance(struct reader *reader)
{
	if (cursor_remaining(&reader->records) == 0 && !reader->in_recent)
		TRY(load_block(reader));
	reader->ended = cursor_remaining(&reader->records) == 0;
	cursor_copy(&reader->records, &reader->next, sizeof(reader->next));
	reader->next.text = cursor_take(&reader->records, reader->next.text.size);
	uint32_t place_count = 0;
	cursor_copy(&reader->records, &place_count, sizeof(place_count));
	return place_count ? put_names_in_text(reader, place_count) : NULL;
}

/* Plays the earliest reader until another one is due, so inputs that follow each other cost one search each. */
static struct symv_error *merge(struct reader *readers, size_t count, profile_sample_visitor *visit, void *context)
{
	for (struct reader *reader = readers; reader < readers + count; reader++)
		TRY(advance(reader));
	for (;;) {
		struct reader *earliest = NULL;
		uint64_t due_ns = UINT64_MAX;
		for (struct reader *reader = readers; reader < readers + count; reader++) {
			if (reader->ended)
				continue;
			if (earliest)
				due_ns = MIN(due_ns, MAX(earliest->next.head.time_ns, reader->next.head.time_ns));
			if (!earliest || reader->next.head.time_ns < earliest->next.head.time_ns)
				earliest = reader;
		}
		if (!earliest)
			return NULL;
		while (!earliest->ended && earliest->next.head.time_ns <= due_ns) {
			TRY(visit(context, &earliest->next));
			TRY(advance(earliest));
		}
	}
}

struct symv_error *sample_spool_replay(const struct sample_spool *spools, size_t count,
				       const struct profile_location *locations, profile_sample_visitor *visit,
				       void *context)
{
	auto_free struct reader *readers = calloc(count + 1, sizeof(*readers));
	if (!readers)
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		readers[i] = (struct reader){ .spool = &spools[i], .locations = locations };
	struct symv_error *err = merge(readers, count, visit, context);
	for (size_t i = 0; i < count; i++) {
		buffer_release(&readers[i].block);
		buffer_release(&readers[i].named_text);
	}
	return err;
}
