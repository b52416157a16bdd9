/* Formatting many items on several threads, and writing them in order. */
#pragma once

#include "base/io/writer.h"

/* Called from any thread. */
typedef void item_formatter(const void *context, size_t index, struct buffer *out);

must_check struct symv_error *writer_write_items(struct writer *writer, unsigned int threads, size_t count,
						 item_formatter *format, const void *context);
