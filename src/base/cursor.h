/*
 * The one way to read untrusted bytes. Failure is sticky: after a read past the end, every read gives zero, so one
 * cursor_failed() covers a whole record.
 */
#pragma once

#include "base/scope.h"
#include "base/span.h"

struct cursor {
	const uint8_t *next;
	const uint8_t *end;
	const uint8_t *start;
	bool swap;
	bool failed;
};

static inline struct cursor cursor_over_endian(struct span bytes, bool big_endian)
{
	const uint8_t *start = bytes.data ? bytes.data : (const uint8_t *)"";
	return (struct cursor){
		.next = start,
		.end = start + bytes.size,
		.start = start,
		.swap = big_endian != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__),
	};
}

/* Little-endian. */
static inline struct cursor cursor_over(struct span bytes)
{
	return cursor_over_endian(bytes, false);
}

static inline bool cursor_failed(const struct cursor *c)
{
	return c->failed;
}

/* After a failure, where the failed read began. */
static inline size_t cursor_offset(const struct cursor *c)
{
	return (size_t)(c->next - c->start);
}

static inline size_t cursor_remaining(const struct cursor *c)
{
	return (size_t)(c->end - c->next);
}

static inline struct span cursor_rest(const struct cursor *c)
{
	return span_of(c->next, cursor_remaining(c));
}

static inline void cursor_fail(struct cursor *c)
{
	c->failed = true;
	c->end = c->next;
}

static inline bool cursor_need(struct cursor *c, uint64_t size)
{
	if (likely(size <= cursor_remaining(c)))
		return true;
	cursor_fail(c);
	return false;
}

static inline void cursor_skip(struct cursor *c, uint64_t size)
{
	if (cursor_need(c, size))
		c->next += size;
}

static inline void cursor_seek(struct cursor *c, uint64_t offset)
{
	if (likely(!c->failed && offset <= (size_t)(c->end - c->start)))
		c->next = c->start + offset;
	else
		cursor_fail(c);
}

static inline struct span cursor_take(struct cursor *c, uint64_t size)
{
	if (!cursor_need(c, size))
		return span_of(c->next, 0);
	c->next += size;
	return span_of(c->next - size, (size_t)size);
}

/* Also skips the padding up to a multiple of `alignment`, as far as it is there. */
static inline struct span cursor_take_padded(struct cursor *c, uint64_t size, size_t alignment)
{
	struct span taken = cursor_take(c, size);
	size_t padding = (alignment - taken.size % alignment) % alignment;
	cursor_skip(c, MIN(padding, cursor_remaining(c)));
	return taken;
}

/* A cursor over the next `size` bytes, with the same byte order. It has failed if they are not there. */
static inline struct cursor cursor_split(struct cursor *c, uint64_t size)
{
	struct span taken = cursor_take(c, size);
	return (struct cursor){ taken.data, taken.data + taken.size, taken.data, c->swap, c->failed };
}

static inline uint8_t cursor_u8(struct cursor *c)
{
	return cursor_need(c, 1) ? *c->next++ : 0;
}

static inline void cursor_copy(struct cursor *c, void *ret, size_t size)
{
	if (cursor_need(c, size)) {
		memcpy(ret, c->next, size);
		c->next += size;
	} else {
		memset(ret, 0, size);
	}
}

static inline uint16_t cursor_u16(struct cursor *c)
{
	uint16_t value;
	cursor_copy(c, &value, sizeof(value));
	return unlikely(c->swap) ? __builtin_bswap16(value) : value;
}

static inline uint32_t cursor_u32(struct cursor *c)
{
	uint32_t value;
	cursor_copy(c, &value, sizeof(value));
	return unlikely(c->swap) ? __builtin_bswap32(value) : value;
}

static inline uint64_t cursor_u64(struct cursor *c)
{
	uint64_t value;
	cursor_copy(c, &value, sizeof(value));
	return unlikely(c->swap) ? __builtin_bswap64(value) : value;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64_t cursor_uint(struct cursor *c, size_t size)
{
	if (size == 8)
		return cursor_u64(c);
	if (size == 4)
		return cursor_u32(c);
	if (size == 0 || size > 8)
		cursor_fail(c);
	bool big_endian = c->swap != (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
	struct span bytes = cursor_take(c, size);
	uint64_t value = 0;
	for (size_t i = 0; i < bytes.size; i++)
		value = value << 8 | bytes.data[big_endian ? i : bytes.size - 1 - i];
	return value;
}

/* Bits past the 64th are dropped: producers may pad. Stores the number of bits read. */
static inline uint64_t cursor_leb128(struct cursor *c, unsigned int *bits)
{
	uint64_t value = 0;
	for (*bits = 0; cursor_need(c, 1);) {
		uint8_t byte = *c->next++;
		if (*bits < 64) {
			value |= (uint64_t)(byte & 0x7f) << *bits;
			*bits += 7;
		}
		if (byte < 0x80)
			return value;
	}
	return 0;
}

static inline uint64_t cursor_uleb(struct cursor *c)
{
	if (likely(c->next < c->end && *c->next < 0x80))
		return *c->next++;
	unsigned int bits;
	return cursor_leb128(c, &bits);
}

static inline int64_t cursor_sleb(struct cursor *c)
{
	unsigned int bits;
	uint64_t value = cursor_leb128(c, &bits);
	if (bits && bits < 64 && (value >> (bits - 1)))
		value |= UINT64_MAX << bits;
	return (int64_t)value;
}

/* A NUL-terminated string, in place; "" on failure. */
static inline const char *cursor_string(struct cursor *c)
{
	const uint8_t *nul = memchr(c->next, 0, cursor_remaining(c));
	if (!nul) {
		cursor_fail(c);
		return "";
	}
	const char *string = (const char *)c->next;
	c->next = nul + 1;
	return string;
}
