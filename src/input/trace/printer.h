/*
 * The text of trace events. A damaged format can make libtraceevent crash or loop, so it runs in a child process,
 * which reads the same records and sends their text ahead. An event that it cannot print shows its fields instead.
 */
#pragma once

#include "input/input.h"
#include "input/trace/formats.h"

struct trace_printer;

/*
 * Runs in the child. It calls trace_printer_feed() for the same records, in the same order, as the parent gives to
 * trace_printer_next().
 */
typedef struct symv_error *trace_feeder(struct input *input, struct trace_printer *printer);

must_check struct symv_error *trace_printer_create(struct input *input, const struct trace_formats *formats,
						   trace_feeder *feeder, struct trace_printer **ret);
void trace_printer_destroy(struct trace_printer *printer);
DEFINE_SCOPED(struct trace_printer, trace_printer_destroy)
#define auto_trace_printer scoped(trace_printer_destroy_scoped)

must_check struct symv_error *trace_printer_feed(struct trace_printer *printer, const struct trace_format *format,
						 struct span record);
/* The text has the marks of trace_library.h, and lasts until the next call. */
must_check struct symv_error *trace_printer_next(struct trace_printer *printer, const struct trace_format *format,
						 struct span record, struct span *ret);
