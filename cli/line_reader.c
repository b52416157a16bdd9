#include "line_reader.h"

#include <errno.h>
#include <poll.h>

#include "base/io/encoding.h"
#include "base/io/file.h"

enum {
	READ_SIZE = 256 << 10,
	BATCH_SIZE = 16 << 20, /* about a million addresses; also the longest line */
	/* A writer that fills whole stdio buffers is not waiting for answers, so it is worth a short wait for more. */
	BULK_READ_SIZE = 4096,
	BULK_WAIT_MS = 10,
};

void line_reader_release(struct line_reader *reader)
{
	buffer_release(&reader->pending);
}

static bool readable(int fd, int timeout_ms)
{
	return TEMP_FAILURE_RETRY(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms)) != 0;
}

static struct symv_error *read_more(struct line_reader *reader, struct span *ret)
{
	uint8_t *room = buffer_room(&reader->pending, READ_SIZE);
	if (!room)
		return error_no_memory();
	ssize_t count;
	while ((count = read(reader->fd, room, READ_SIZE)) < 0)
		if (errno != EINTR && !(errno == EAGAIN && readable(reader->fd, -1)))
			return error_os(errno, "read %s", reader->name);
	reader->pending.size += (size_t)count;
	reader->ended = count == 0;
	*ret = span_of(room, (size_t)count);
	return NULL;
}

static struct symv_error *decode(struct line_reader *reader)
{
	if (!encoding_is_marked(buffer_span(&reader->pending)))
		return encoding_check_unmarked(buffer_span(&reader->pending), reader->name);
	auto_blob struct blob *text = NULL;
	if (!reader->ended)
		TRY(file_read_rest(reader->fd, reader->name, BLOB_STREAM_LIMIT, &reader->pending));
	TRY(blob_from_buffer(&reader->pending, &text));
	TRY(encoding_decode(&text, reader->name));
	buffer_append(&reader->pending, blob_bytes(text));
	reader->ended = true;
	return buffer_check(&reader->pending);
}

struct symv_error *line_reader_next(struct line_reader *reader, struct span *ret)
{
	struct buffer *pending = &reader->pending;
	pending->size -= reader->consumed;
	if (pending->size)
		memmove(pending->data, pending->data + reader->consumed, pending->size);

	size_t whole = 0;
	while (!reader->ended) {
		struct span fresh = { 0 };
		TRY(read_more(reader, &fresh));
		const uint8_t *last = memrchr(fresh.data, '\n', fresh.size);
		/* A pipe may deliver a mark in pieces. */
		if (!reader->started && (last || reader->ended || pending->size >= BULK_READ_SIZE)) {
			reader->started = true;
			TRY(decode(reader));
		}
		if (reader->ended)
			break;
		if (last)
			whole = (size_t)(last - pending->data) + 1;
		if (pending->size >= BATCH_SIZE) {
			/* Lone CRs may end the lines. */
			last = whole ? NULL : memrchr(pending->data, '\r', pending->size);
			whole = last ? (size_t)(last - pending->data) + 1 : whole;
			if (!whole)
				return error_new(SYMV_ERROR_LIMIT,
						 "%s: a line is longer than %d MiB; is this a text file?", reader->name,
						 BATCH_SIZE >> 20);
			break;
		}
		if (whole && !readable(reader->fd, fresh.size >= BULK_READ_SIZE ? BULK_WAIT_MS : 0))
			break;
	}
	reader->consumed = reader->ended ? pending->size : whole;
	*ret = span_of(pending->data, reader->consumed);
	return NULL;
}
