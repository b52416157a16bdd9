/*
 * A whole report: recordings in, one format out, and a summary of what it lacks.
 *
 * Each header in this folder is one whole job of a command, which joins several of the other folders. The jobs print
 * through a writer, and leave arguments and exit statuses to cli/.
 */
#pragma once

#include "output/output.h"
#include "output/summary.h"
#include "profile/builder.h"

struct report_inputs {
	const char *const *paths;
	size_t count;
};

struct report_opts {
	struct report_inputs inputs;
	struct report_inputs base;
	const struct output_format *format; /* NULL for the one that suits the inputs */
	const char *output;                 /* NULL is standard output */
	struct output_request view;         /* all but its result */
	bool no_inlines;
	bool no_demangle;
	bool with_interpreter_frames;
	const char *annotated; /* the function whose source and instructions the format shows, or NULL */
	bool with_instructions;
	const char *const *source_dirs; /* NULL-terminated, or NULL */
	struct query query;
	const struct symv_store_opts *store;
	const struct symv_capture_opts *sources;
	summary_visitor *tell; /* hears of damage, and then the summary */
	void *context;
};

/* `*ret_damaged` says whether an input was cut or damaged. Everything intact is written even so. */
must_check struct symv_error *report_run(const struct report_opts *opts, bool *ret_damaged);
