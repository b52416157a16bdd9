/* Lists a capture's mappings. */
#pragma once

#include "base/io/writer.h"
#include "resolve/capture.h"

struct maps_opts {
	uint32_t pid;     /* zero lists every process, and the kernel */
	uint64_t time_ns; /* zero lists everything that was ever mapped */
	bool json;
};

must_check struct symv_error *maps_write(const struct symv_capture *capture, const struct maps_opts *opts,
					 struct writer *writer);
