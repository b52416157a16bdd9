/* What tracefs says about a tracepoint. */
#pragma once

#include "base/span.h"

struct tracepoint_format {
	uint32_t id;
	char text[2048]; /* the start, which lists the fields */
};

/* `name` is "sched:sched_switch". False if there is no such one, or it cannot be read. */
bool tracepoint_read(int tracefs, struct span name, struct tracepoint_format *ret);
/* Where a field is in the raw data. Zero if there is no such field. */
uint32_t tracepoint_field_offset(const struct tracepoint_format *format, const char *field);
