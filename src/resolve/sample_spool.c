#include "resolve/sample_spool.h"

#include "base/cursor.h"
#include "base/file.h"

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

struct symv_error *sample_spool_add(struct sample_spool *spool, const struct profile_sample *sample)
{
	buffer_append(&spool->recent, span_of(sample, sizeof(*sample)));
	buffer_append(&spool->recent, sample->text);
	TRY(buffer_check(&spool->recent));
	return spool->recent.size < BLOCK_SIZE ? NULL : spill(spool);
}

static struct symv_error *replay_block(struct span block, profile_sample_visitor *visit, void *context)
{
	for (struct cursor c = cursor_over(block); cursor_remaining(&c);) {
		struct profile_sample sample;
		cursor_copy(&c, &sample, sizeof(sample));
		sample.text = cursor_take(&c, sample.text.size);
		TRY(visit(context, &sample));
	}
	return NULL;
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

struct symv_error *sample_spool_replay(const struct sample_spool *spool, profile_sample_visitor *visit, void *context)
{
	scoped(buffer_release) struct buffer block = { 0 };
	for (uint64_t offset = 0; offset < spool->spilled_size;) {
		uint64_t size;
		TRY(read_back(spool, &offset, &size, sizeof(size)));
		uint8_t *room = buffer_room(&block, (size_t)size);
		if (!room)
			return error_no_memory();
		TRY(read_back(spool, &offset, room, (size_t)size));
		TRY(replay_block(span_of(room, (size_t)size), visit, context));
	}
	return replay_block(buffer_span(&spool->recent), visit, context);
}
