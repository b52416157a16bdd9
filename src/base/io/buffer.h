/*
 * Bytes and text built in memory. All zeros is an empty buffer. Running out of memory is sticky, so one
 * buffer_check() covers many appends. Integers are written little-endian.
 */
#pragma once

#include "base/error.h"
#include "base/span.h"

struct buffer {
	uint8_t *data;
	size_t size;
	size_t capacity;
	bool failed;
};

void buffer_release(struct buffer *buffer);
bool buffer_grow(struct buffer *buffer, size_t extra);

static inline must_check struct symv_error *buffer_check(const struct buffer *buffer)
{
	return buffer->failed ? error_no_memory() : NULL;
}

static inline struct span buffer_span(const struct buffer *buffer)
{
	return span_of(buffer->data, buffer->size);
}

/* Room for `extra` bytes at the end, or NULL. The caller adds what it writes there to `size`. */
static inline uint8_t *buffer_room(struct buffer *buffer, size_t extra)
{
	if (unlikely(extra >= buffer->capacity - buffer->size) && !buffer_grow(buffer, extra))
		return NULL;
	return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, struct span bytes)
{
	uint8_t *room = buffer_room(buffer, bytes.size);
	if (room && bytes.size) {
		memcpy(room, bytes.data, bytes.size);
		buffer->size += bytes.size;
	}
}

static inline void buffer_u8(struct buffer *buffer, uint8_t byte)
{
	uint8_t *room = buffer_room(buffer, 1);
	if (room) {
		*room = byte;
		buffer->size++;
	}
}

/* Without the NUL. */
static inline void buffer_text(struct buffer *buffer, const char *text)
{
	buffer_append(buffer, span_of(text, strlen(text)));
}

void buffer_fill(struct buffer *buffer, uint8_t byte, size_t count);
/* The low `size` bytes of the value. */
void buffer_uint(struct buffer *buffer, uint64_t value, size_t size, bool big_endian);

static inline void buffer_u32(struct buffer *buffer, uint32_t value)
{
	buffer_uint(buffer, value, sizeof(value), false);
}

static inline void buffer_u64(struct buffer *buffer, uint64_t value)
{
	buffer_uint(buffer, value, sizeof(value), false);
}

void buffer_uleb(struct buffer *buffer, uint64_t value);
void buffer_sleb(struct buffer *buffer, int64_t value);

/* The contents as a C string, valid until the next append; "" after a failure. */
const char *buffer_string(struct buffer *buffer);
printf_like(2, 3) void buffer_printf(struct buffer *buffer, const char *format, ...);
