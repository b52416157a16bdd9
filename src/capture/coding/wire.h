/*
 * The encoding under everything in a capture. A record is a tag, a size and a payload, and most payloads are numbered
 * fields, so a reader can step over what it does not know. A field that is zero is left out.
 *
 * manifest.h, journal.h and samples.h each encode one kind of member with it.
 */
#pragma once

#include "base/cursor.h"
#include "base/io/buffer.h"

/* Gives the mark for wire_end(). Records nest: a field of bytes is a record whose tag is wire_bytes_tag(). */
size_t wire_begin(struct buffer *out, uint64_t tag);
void wire_end(struct buffer *out, size_t mark);

static inline uint64_t wire_bytes_tag(uint32_t field)
{
	return (uint64_t)field << 1 | 1;
}

void wire_put_integer(struct buffer *out, uint32_t field, uint64_t value);
void wire_put_bytes(struct buffer *out, uint32_t field, struct span bytes);

struct wire_record {
	uint64_t tag;
	struct span payload;
};

/* False at the end, and for a cut record, which fails the cursor. */
static inline bool wire_next_record(struct cursor *c, struct wire_record *ret)
{
	if (!cursor_remaining(c))
		return false;
	ret->tag = cursor_uleb(c);
	ret->payload = cursor_take(c, cursor_uleb(c));
	return !cursor_failed(c);
}

struct wire_field {
	uint64_t number;
	uint64_t integer;
	struct span bytes;
};

/* False at the end, and for a cut field, which fails the cursor. */
bool wire_next_field(struct cursor *c, struct wire_field *ret);

enum wire_type {
	WIRE_INTEGER, /* unsigned, or an enum */
	WIRE_BOOL,
	WIRE_STRING, /* stored with its NUL, so that it is read in place */
	WIRE_SPAN,
	WIRE_DIGEST,
};

/* Ties a field to a member of a struct. A layout is an array of these that ends with a zeroed one. */
struct wire_member {
	uint32_t field;
	enum wire_type type;
	size_t offset;
	size_t size;
};

#define WIRE_MEMBER(field, type, parent, member) \
	{ \
		field, type, offsetof(parent, member), sizeof(__typeof__(((parent *)NULL)->member)) \
	}

void wire_put_struct(struct buffer *out, const struct wire_member *layout, const void *from);
/* Sets the members that the payload has; strings and spans point into it. False if it is damaged. */
must_check bool wire_get_struct(struct span payload, const struct wire_member *layout, void *to);
