/* Writes a capture that has a recording's samples with their names, and no program, argument or address. */
#pragma once

#include "output/summary.h"

struct shrink_opts {
	const char *input;
	const char *output;
	const struct symv_store_opts *store;
	const struct symv_capture_opts *sources;
	summary_visitor *tell; /* hears of damage, and of what stays unnamed */
	void *context;
};

struct shrink_outcome {
	uint64_t samples;
	uint64_t size;
	bool is_damaged; /* the input is; its intact part was written */
};

must_check struct symv_error *shrink_run(const struct shrink_opts *opts, struct shrink_outcome *ret);
