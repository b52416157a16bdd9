/* The arguments that a function-graph event holds, named and typed by the BTF that trace-cmd 3.4 saves. */
#pragma once

#include "base/containers/sort.h"
#include "base/io/buffer.h"
#include "input/trace/file.h"
#include "kernel/format/btf.h"

/* Start with `{ .file = file }`. */
struct trace_prototypes {
	const struct trace_file *file;
	bool is_indexed;
	struct btf btf;
	ARRAY(struct keyed) functions; /* each symbol's address and its prototype's type ID or zero, by address */
};

void trace_prototypes_release(struct trace_prototypes *prototypes);

/* Appends "file=0xffff888003a1c400, count=0x1"; or, where the function's prototype is unknown, the registers in hex. */
must_check struct symv_error *trace_arguments_text(struct trace_prototypes *prototypes, uint64_t function,
						   struct span registers, struct buffer *out);
