/* Writing protocol buffers. A message is built in a buffer of its own, and then put into the one around it. */
#pragma once

#include "base/io/buffer.h"

/* Zero is the default, and is left out. */
void protobuf_number(struct buffer *out, uint32_t field, uint64_t value);
void protobuf_bytes(struct buffer *out, uint32_t field, struct span bytes);
/* Empties `message`. */
void protobuf_message(struct buffer *out, uint32_t field, struct buffer *message);

/* Most messages are numbers in the fields 1, 2, 3 and so on. */
#define PROTOBUF_NUMBERS(out, ...) \
	do { \
		const uint64_t values_[] = { __VA_ARGS__ }; \
		for (uint32_t i_ = 0; i_ < ARRAY_SIZE(values_); i_++) \
			protobuf_number(out, i_ + 1, values_[i_]); \
	} while (0)
