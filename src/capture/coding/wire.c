#include "capture/coding/wire.h"

#include "base/hash.h"

enum {
	LEB128_BITS = 7
};

size_t wire_begin(struct buffer *out, uint64_t tag)
{
	buffer_uleb(out, tag);
	buffer_u8(out, 0);
	return out->size;
}

/* One byte was left for the size, which nearly always suffices. */
void wire_end(struct buffer *out, size_t mark)
{
	size_t size = out->size - mark;
	size_t extra = 0;
	for (size_t rest = size >> LEB128_BITS; rest; rest >>= LEB128_BITS)
		extra++;
	if (out->failed || !buffer_room(out, extra))
		return;
	memmove(out->data + mark + extra, out->data + mark, size);
	uint8_t *digit = out->data + mark - 1;
	for (size_t i = 0; i <= extra; i++)
		digit[i] = (uint8_t)((size >> (i * LEB128_BITS) & 0x7f) | (i < extra ? 0x80 : 0));
	out->size += extra;
}

void wire_put_integer(struct buffer *out, uint32_t field, uint64_t value)
{
	if (value == 0)
		return;
	buffer_uleb(out, (uint64_t)field << 1);
	buffer_uleb(out, value);
}

void wire_put_bytes(struct buffer *out, uint32_t field, struct span bytes)
{
	if (bytes.size == 0)
		return;
	buffer_uleb(out, wire_bytes_tag(field));
	buffer_uleb(out, bytes.size);
	buffer_append(out, bytes);
}

bool wire_next_field(struct cursor *c, struct wire_field *ret)
{
	if (!cursor_remaining(c))
		return false;
	uint64_t key = cursor_uleb(c);
	uint64_t value = cursor_uleb(c);
	*ret = (struct wire_field){ .number = key >> 1 };
	if (key & 1)
		ret->bytes = cursor_take(c, value);
	else
		ret->integer = value;
	return !cursor_failed(c);
}

static uint64_t load_integer(const void *place, size_t size)
{
	switch (size) {
	case sizeof(uint8_t):
		return *(const uint8_t *)place;
	case sizeof(uint16_t):
		return *(const uint16_t *)place;
	case sizeof(uint32_t):
		return *(const uint32_t *)place;
	default:
		return *(const uint64_t *)place;
	}
}

static bool store_integer(void *place, size_t size, uint64_t value)
{
	switch (size) {
	case sizeof(uint8_t):
		return !__builtin_add_overflow(value, 0, (uint8_t *)place);
	case sizeof(uint16_t):
		return !__builtin_add_overflow(value, 0, (uint16_t *)place);
	case sizeof(uint32_t):
		return !__builtin_add_overflow(value, 0, (uint32_t *)place);
	default:
		*(uint64_t *)place = value;
		return true;
	}
}

static void put_member(struct buffer *out, const struct wire_member *member, const void *place)
{
	switch (member->type) {
	case WIRE_INTEGER:
		wire_put_integer(out, member->field, load_integer(place, member->size));
		break;
	case WIRE_BOOL:
		wire_put_integer(out, member->field, *(const bool *)place);
		break;
	case WIRE_STRING: {
		const char *string = *(const char *const *)place;
		wire_put_bytes(out, member->field, span_of(string, string ? strlen(string) + 1 : 0));
		break;
	}
	case WIRE_SPAN:
		wire_put_bytes(out, member->field, *(const struct span *)place);
		break;
	case WIRE_DIGEST:
		if (digest_known(place))
			wire_put_bytes(out, member->field, digest_span(place));
		break;
	}
}

void wire_put_struct(struct buffer *out, const struct wire_member *layout, const void *from)
{
	for (const struct wire_member *member = layout; member->field; member++)
		put_member(out, member, (const uint8_t *)from + member->offset);
}

static bool get_member(const struct wire_field *field, const struct wire_member *member, void *place)
{
	switch (member->type) {
	case WIRE_INTEGER:
		return store_integer(place, member->size, field->integer);
	case WIRE_BOOL:
		*(bool *)place = field->integer != 0;
		return true;
	case WIRE_STRING:
		*(const char **)place = span_string_at(field->bytes, 0);
		return *(const char **)place != NULL;
	case WIRE_SPAN:
		*(struct span *)place = field->bytes;
		return true;
	case WIRE_DIGEST:
		if (field->bytes.size != sizeof(struct digest))
			return false;
		memcpy(place, field->bytes.data, field->bytes.size);
		return true;
	}
	return false;
}

bool wire_get_struct(struct span payload, const struct wire_member *layout, void *to)
{
	struct cursor c = cursor_over(payload);
	for (struct wire_field field; wire_next_field(&c, &field);) {
		for (const struct wire_member *member = layout; member->field; member++) {
			if (member->field == field.number &&
			    !get_member(&field, member, (uint8_t *)to + member->offset))
				return false;
		}
	}
	return !cursor_failed(&c);
}
