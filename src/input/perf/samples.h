/* The second pass over a perf.data: its samples as the model's. */
#pragma once

#include "input/perf/scan.h"
#include "input/trace/printer.h"

struct perf_samples {
	struct input *input;
	const struct perf_file *file;
	const struct perf_scan *scan;
	const struct trace_formats *formats; /* empty without tracepoints */
};

/* `feeder` must call perf_samples_feed(). */
must_check struct symv_error *perf_samples_read(const struct perf_samples *samples, trace_feeder *feeder,
						struct sample_sink *sink);
must_check struct symv_error *perf_samples_feed(const struct perf_samples *samples, struct trace_printer *printer);
