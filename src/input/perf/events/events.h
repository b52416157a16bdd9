/* A perf.data's changes as the model's events. */
#pragma once

#include "input/perf/features.h"
#include "input/perf/scan.h"

struct perf_source {
	struct input *input;
	const struct perf_file *file;
	const struct perf_scan *scan;
	const struct perf_build_ids *build_ids;
	struct event_sink *sink;
};

/* Tasks, their mappings and their JIT files. */
must_check struct symv_error *perf_emit_processes(const struct perf_source *source);
/* The kernel, its aliases and its modules. */
must_check struct symv_error *perf_emit_kernel(const struct perf_source *source);
/* BPF code and stubs. `*ret_contradicted` says whether the records show that some of their kind are missing. */
must_check struct symv_error *perf_emit_generated_code(const struct perf_source *source, bool *ret_contradicted);
/* What perf lost, or never watched. `kernel_changed` says that records of generated code are known to be missing. */
must_check struct symv_error *perf_emit_gaps(const struct perf_source *source, bool kernel_changed);
