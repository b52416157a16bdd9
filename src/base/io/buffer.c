#include "base/io/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/containers/array.h"

enum {
	LONGEST_LEB128 = 10,
	USUAL_TEXT_SIZE = 128
};

void buffer_release(struct buffer *buffer)
{
	free(buffer->data);
	*buffer = (struct buffer){ 0 };
}

bool buffer_grow(struct buffer *buffer, size_t extra)
{
	if (buffer->failed || extra >= SIZE_MAX - buffer->size ||
	    !array_grow(&buffer->data, &buffer->capacity, MAX(buffer->size + extra + 1, USUAL_TEXT_SIZE), 1))
		buffer->failed = true;
	return !buffer->failed;
}

void buffer_fill(struct buffer *buffer, uint8_t byte, size_t count)
{
	uint8_t *room = buffer_room(buffer, count);
	if (room) {
		memset(room, byte, count);
		buffer->size += count;
	}
}

void buffer_uint(struct buffer *buffer, uint64_t value, size_t size, bool big_endian)
{
	uint8_t *room = buffer_room(buffer, size);
	if (!room)
		return;
	for (size_t i = 0; i < size; i++, value >>= 8)
		room[big_endian ? size - 1 - i : i] = (uint8_t)value;
	buffer->size += size;
}

void buffer_uleb(struct buffer *buffer, uint64_t value)
{
	uint8_t *room = buffer_room(buffer, LONGEST_LEB128);
	if (!room)
		return;
	for (; value >= 0x80; value >>= 7)
		*room++ = (uint8_t)(value | 0x80);
	*room++ = (uint8_t)value;
	buffer->size = (size_t)(room - buffer->data);
}

void buffer_sleb(struct buffer *buffer, int64_t value)
{
	uint8_t *room = buffer_room(buffer, LONGEST_LEB128);
	if (!room)
		return;
	for (; value >= 0x40 || value < -0x40; value >>= 7)
		*room++ = (uint8_t)(value | 0x80);
	*room++ = (uint8_t)(value & 0x7f);
	buffer->size = (size_t)(room - buffer->data);
}

const char *buffer_string(struct buffer *buffer)
{
	uint8_t *room = buffer_room(buffer, 1);
	if (!room || buffer->failed)
		return "";
	*room = 0;
	return (const char *)buffer->data;
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
	for (size_t needed = USUAL_TEXT_SIZE;;) {
		char *room = (char *)buffer_room(buffer, needed);
		if (!room)
			return;
		va_list args;
		va_start(args, format);
		int length = vsnprintf(room, needed, format, args);
		va_end(args);
		if (length < 0) {
			buffer->failed = true;
			return;
		}
		if ((size_t)length < needed) {
			buffer->size += (size_t)length;
			return;
		}
		needed = (size_t)length + 1;
	}
}
