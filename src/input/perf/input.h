/* A perf.data as an input. */
#pragma once

#include "input/input.h"
#include "input/perf/file.h"

must_check struct symv_error *perf_input_open(struct blob *file, const char *name, struct notices *notices,
					      struct input **ret);
/* The folder that `perf record --threads` or `--kcore` makes. */
must_check struct symv_error *perf_input_open_folder(const char *path, enum blob_access access, struct notices *notices,
						     struct input **ret);
