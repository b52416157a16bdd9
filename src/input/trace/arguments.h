/* The arguments that a function-graph event holds. */
#pragma once

#include "base/io/buffer.h"
#include "input/trace/file.h"

/* Start with `{ .file = file }`. */
struct trace_prototypes {
	const struct trace_file *file;
};

void trace_prototypes_release(struct trace_prototypes *prototypes);

/* Appends the registers in hex. */
must_check struct symv_error *trace_arguments_text(struct trace_prototypes *prototypes, uint64_t function,
						   struct span registers, struct buffer *out);
