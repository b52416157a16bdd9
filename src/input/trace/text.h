/* The parts of an event's text that are ours: places for names, and what trace-cmd prints without the library. */
#pragma once

#include "base/containers/array.h"
#include "base/io/buffer.h"
#include "input/trace/formats.h"
#include "model/sample.h"

/* One event's text, with the places where names belong. All zeros is an empty one. */
struct trace_text {
	struct buffer bytes;
	ARRAY(struct text_address) addresses;
	bool is_foreign; /* its addresses are another kernel's, and stay numbers */
};

void trace_text_release(struct trace_text *text);
void trace_text_clear(struct trace_text *text);
/* `flags` are enum text_address_flags. */
void trace_text_address(struct trace_text *text, uint64_t address, uint32_t flags);
/* The printer's text with places for its marks, and without its last newline. */
void trace_text_add_marked(struct trace_text *text, struct span marked);
/* The sample borrows it. */
must_check struct symv_error *trace_text_give(const struct trace_text *text, struct sample *sample);

/* "name=value" for each field. */
void trace_text_fields(struct buffer *out, const struct trace_formats *formats, const struct trace_format *format,
		       struct span record);

#define TRACE_NO_DURATION UINT64_MAX

/* What comes before the function on a line of the function graph. */
void trace_text_graph_margin(struct buffer *out, uint64_t duration_ns, uint64_t depth);

struct trace_graph_exit {
	uint64_t duration_ns;
	bool has_value;
	uint64_t value;
};

/* " (ret=0x1)", with an error number in decimal; nothing if the kernel keeps no return values. */
void trace_text_return_value(struct buffer *out, const struct trace_graph_exit *exit);
