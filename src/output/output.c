#include "output/output.h"

static const struct output_format formats[] = {
	{ "top", { ".top" }, OUTPUT_COMPARES | OUTPUT_FOLDS_INTERPRETERS, output_top },
	{ "folded", { ".folded", ".collapsed" }, OUTPUT_COMPARES | OUTPUT_FOLDS_INTERPRETERS, output_folded },
	{ "script", { ".script" }, OUTPUT_NEEDS_SAMPLES | OUTPUT_NEEDS_TEXT, output_script },
	{ "trace", { ".trace" }, OUTPUT_NEEDS_SAMPLES | OUTPUT_NEEDS_TEXT, output_trace },
	{ "threads", { NULL }, OUTPUT_NEEDS_SAMPLES | OUTPUT_NEEDS_LINES, output_threads },
	{ "jsonl",
	  { ".jsonl", ".ndjson" },
	  OUTPUT_NEEDS_SAMPLES | OUTPUT_NEEDS_TEXT | OUTPUT_NEEDS_LINES,
	  output_jsonl },
	{ "pprof", { ".pprof", ".pb.gz", ".prof" }, OUTPUT_NEEDS_LINES | OUTPUT_BINARY, output_pprof },
	{ "html",
	  { ".html", ".htm" },
	  OUTPUT_NEEDS_SAMPLES | OUTPUT_NEEDS_LINES | OUTPUT_SHOWS_CODE | OUTPUT_COMPARES | OUTPUT_FOLDS_INTERPRETERS,
	  output_html },
	{ "firefox", { ".json", ".json.gz" }, OUTPUT_NEEDS_SAMPLES | OUTPUT_NEEDS_LINES, output_firefox },
	{ "svg", { ".svg" }, OUTPUT_FOLDS_INTERPRETERS, output_svg },
};

const struct output_format *output_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (strcmp(formats[i].name, name) == 0)
			return &formats[i];
	}
	return NULL;
}

const struct output_format *output_format_of_path(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		const char *const *extensions = formats[i].extensions;
		for (size_t j = 0; j < ARRAY_SIZE(formats[i].extensions) && extensions[j]; j++) {
			if (span_ends_with(span_of_string(path), extensions[j]))
				return &formats[i];
		}
	}
	return NULL;
}
