#pragma once

#include "base/io/buffer.h"

/* Appends the bytes as one gzip member. */
must_check struct symv_error *gzip_append(struct buffer *out, struct span bytes);
