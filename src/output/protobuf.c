#include "output/protobuf.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_BYTES = 2,
};

void protobuf_number(struct buffer *out, uint32_t field, uint64_t value)
{
	if (value) {
		buffer_uleb(out, (uint64_t)field << 3 | WIRE_VARINT);
		buffer_uleb(out, value);
	}
}

void protobuf_bytes(struct buffer *out, uint32_t field, struct span bytes)
{
	buffer_uleb(out, (uint64_t)field << 3 | WIRE_BYTES);
	buffer_uleb(out, bytes.size);
	buffer_append(out, bytes);
}

void protobuf_message(struct buffer *out, uint32_t field, struct buffer *message)
{
	protobuf_bytes(out, field, buffer_span(message));
	out->failed |= message->failed;
	message->size = 0;
}
