/*
 * The formats that a profile can be written in. Each is one file with one function, and a row in the table in output.c.
 * A format decides nothing about which samples count: it lays out the result of a query, through json.h or protobuf.h
 * where it needs them. summary.h says what that result lacks.
 */
#pragma once

#include "base/io/writer.h"
#include "model/annotation.h"
#include "profile/query/call_tree.h"
#include "profile/query/groups.h"

struct output_request {
	unsigned int threads;
	const struct query_result *result;
	bool lines;
	bool gzipped;                   /* for a format that may be either */
	struct annotations annotations; /* of each event's hottest functions, with OUTPUT_SHOWS_CODE */

	/* For `top`. */
	size_t row_limit;         /* of each table; zero is no limit */
	struct grouping grouping; /* without keys, by function */
	const char *function;     /* whose callers or callees to show, in place of the table */
	enum call_direction direction;
};

typedef struct symv_error *output_function(const struct output_request *request, struct writer *writer);

enum output_traits {
	OUTPUT_NEEDS_SAMPLES = 1 << 0, /* calls profile.replay */
	OUTPUT_NEEDS_TEXT = 1 << 1,    /* of trace events */
	OUTPUT_NEEDS_LINES = 1 << 2,   /* even without --lines */
	OUTPUT_COMPARES = 1 << 3,      /* accepts a base */
	OUTPUT_BINARY = 1 << 4,
	OUTPUT_SHOWS_CODE = 1 << 5,
	OUTPUT_FOLDS_INTERPRETERS = 1 << 6,
};

struct output_format {
	const char *name;
	const char *extensions[4]; /* of files in this format */
	unsigned int traits;       /* enum output_traits */
	output_function *write;
};

/* These give NULL if there is no such format. */
const struct output_format *output_format_named(const char *name);
const struct output_format *output_format_of_path(const char *path);

output_function output_top;
output_function output_relatives;
output_function output_folded;
output_function output_script;
output_function output_trace;
output_function output_threads;
output_function output_jsonl;
output_function output_pprof;
output_function output_html;
output_function output_firefox;
output_function output_svg;
output_function output_annotation_text;
output_function output_annotation_jsonl;
