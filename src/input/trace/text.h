/* The parts of an event's text that are ours: names for addresses, and what trace-cmd prints without the library. */
#pragma once

#include "base/io/buffer.h"
#include "input/trace/formats.h"
#include "model/sample.h"

/* Names addresses as they were at one time. */
struct trace_namer {
	struct sample_sink *sink; /* NULL gives no names */
	uint64_t time_ns;
};

/* The name, or the address in hex after `hex_prefix`. */
must_check struct symv_error *trace_text_name(struct buffer *out, const struct trace_namer *namer, uint64_t address,
					      const char *hex_prefix, bool with_offset);
/* The printer's text with names in place of its marks, and without its last newline. */
must_check struct symv_error *trace_text_fill(struct buffer *out, const struct trace_namer *namer, struct span marked);
/* "name=value" for each field. */
void trace_text_fields(struct buffer *out, const struct trace_formats *formats, const struct trace_format *format,
		       struct span record);

#define TRACE_NO_DURATION UINT64_MAX

/* What comes before the function on a line of the function graph. */
void trace_text_graph_margin(struct buffer *out, uint64_t duration_ns, uint64_t depth);
