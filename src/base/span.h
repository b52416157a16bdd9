/* A borrowed run of bytes, and the few text operations that parsers share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
	const uint8_t *data;
	size_t size;
};

/* For printf's "%.*s". */
#define SPAN_ARGS(span) (int)(span).size, (const char *)(span).data

static inline struct span span_of(const void *data, size_t size)
{
	return (struct span){ data, size };
}

/* NULL gives the empty span. */
static inline struct span span_of_string(const char *string)
{
	return span_of(string, string ? strlen(string) : 0);
}

static inline bool span_equal(struct span a, struct span b)
{
	return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline bool span_is(struct span span, const char *string)
{
	return span_equal(span, span_of_string(string));
}

/* At most the first `size` bytes. */
static inline struct span span_head(struct span span, size_t size)
{
	return span_of(span.data, size < span.size ? size : span.size);
}

/* What follows the first `size` bytes, if anything. */
static inline struct span span_after(struct span span, size_t size)
{
	size_t skipped = size < span.size ? size : span.size;
	return skipped ? span_of(span.data + skipped, span.size - skipped) : span;
}

/* False if any of the range is outside the span. */
static inline bool span_slice(struct span span, uint64_t offset, uint64_t size, struct span *ret)
{
	if (offset > span.size || size > span.size - offset)
		return false;
	*ret = span_head(span_after(span, (size_t)offset), (size_t)size);
	return true;
}

static inline bool span_starts_with(struct span span, const char *prefix)
{
	return span_is(span_head(span, strlen(prefix)), prefix);
}

static inline bool span_ends_with(struct span span, const char *suffix)
{
	size_t size = strlen(suffix);
	return span.size >= size && span_is(span_after(span, span.size - size), suffix);
}

/* The NUL-terminated string at an offset of a string table; NULL if it starts or ends outside. */
static inline const char *span_string_at(struct span table, uint64_t offset)
{
	if (offset >= table.size)
		return NULL;
	if (table.data[table.size - 1] != 0 && !memchr(table.data + offset, 0, table.size - (size_t)offset))
		return NULL;
	return (const char *)table.data + offset;
}
