/*
 * One offline page. html.c writes its names as JSON, code.c the hottest functions' source and instructions, and
 * samples.c the stacks and samples, packed. The build joins page.html, page.css and script/ into the two strings below.
 */
#pragma once

#include "output/json.h"
#include "output/output.h"

/* The data goes between them. */
extern const char page_before_data[];
extern const char page_after_data[];

struct page_labels {
	struct labels boxes; /* of the flame graph */
	struct labels functions;
	struct labels lines;
	uint32_t truncated; /* these two are boxes */
	uint32_t no_stack;
	bool *is_line_used;
};

/* Adds the members that script/data.js unpacks, and marks the lines at which stacks end. */
must_check struct symv_error *page_put_samples(struct json *json, const struct query_result *result,
					       struct page_labels *labels);
void page_put_code(struct json *json, const struct annotations *annotations);
