#include "base/io/text.h"
#include "commands/query_options.h"

enum {
	ROWS_ON_A_TERMINAL = 40
};

#define FORMAT_NAMES "top|folded|script|trace|threads|jsonl|pprof|html|firefox|svg"

extern const struct command report_command;

static bool writes_to_terminal(const struct report_opts *opts)
{
	return (!opts->output || strcmp(opts->output, "-") == 0) && isatty(STDOUT_FILENO);
}

/* What people try first, though it gets them a text table. */
static void warn_of_extension(const char *output)
{
	static const char *const guesses[][2] = {
		{ ".png", "a flame graph, use .html or .svg" },
		{ ".pdf", "a flame graph, use .html or .svg" },
		{ ".pb", "pprof, use .pb.gz" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
		if (span_ends_with(span_of_string(output), guesses[i][0]))
			cli_say("warning: %s gets plain text, since %s names no format; for %s", output, guesses[i][0],
				guesses[i][1]);
	}
}

/* The options that need more than the parser does, as they were typed. */
struct typed_options {
	const char *format;
	struct string_list by;
	const char *callers;
	const char *callees;
};

static int choose_view(struct report_opts *opts, const struct typed_options *typed)
{
	struct output_request *view = &opts->view;
	for (size_t i = 0; i < typed->by.count; i++) {
		if (!grouping_parse(typed->by.items[i], &view->grouping))
			return cli_usage_error(&report_command, "--by takes " GROUP_KEY_NAMES ", not '%s'",
					       typed->by.items[i]);
	}
	view->function = typed->callers ?: typed->callees;
	view->direction = typed->callers ? TOWARD_CALLERS : TOWARD_CALLEES;
	if ((typed->by.count > 0) + (typed->callers != NULL) + (typed->callees != NULL) > 1)
		return cli_usage_error(&report_command, "choose one of --by, --callers and --callees");
	if (view->function && opts->base.count)
		return cli_usage_error(&report_command, "--callers and --callees take no --base; compare with --focus");
	if (!typed->by.count && !view->function)
		return STATUS_DONE;
	const struct output_format *top = output_format_named("top");
	if (opts->format && opts->format != top)
		return cli_usage_error(
			&report_command,
			"--by, --callers and --callees work with top, not with %s; --focus works with every format",
			opts->format->name);
	opts->format = top;
	return STATUS_DONE;
}

static int choose_format(struct report_opts *opts, const char *format_name)
{
	if (format_name)
		opts->format = output_format_named(format_name);
	else if (opts->output)
		opts->format = output_format_of_path(opts->output);
	if (format_name && !opts->format)
		return cli_usage_error(&report_command, "--format takes " FORMAT_NAMES ", not '%s'", format_name);
	if (opts->format && opts->base.count && !(opts->format->traits & OUTPUT_COMPARES))
		return cli_usage_error(&report_command, "--base works with top, folded and html, not with %s",
				       opts->format->name);
	if (opts->format && opts->format->traits & OUTPUT_BINARY && writes_to_terminal(opts))
		return cli_usage_error(&report_command, "%s is a binary format: name a file with -o",
				       opts->format->name);
	if (!opts->format && opts->output)
		warn_of_extension(opts->output);
	opts->view.gzipped = span_ends_with(span_of_string(opts->output), ".gz");
	if (!opts->view.row_limit && writes_to_terminal(opts))
		opts->view.row_limit = ROWS_ON_A_TERMINAL;
	return STATUS_DONE;
}

static int run(int argc, char **argv)
{
	struct query_options query = { 0 };
	query_options_init(&query);
	struct report_opts *opts = &query.opts;
	struct string_list base = { 0 };
	struct typed_options typed = { 0 };
	uint32_t rows = 0;
	const struct cli_option options[] = {
		{ 0, "format", OPTION_STRING, &typed.format, "FORMAT", FORMAT_NAMES },
		{ 'o', "output", OPTION_STRING, &opts->output, "FILE", "write to FILE" },
		{ 0, "lines", OPTION_FLAG, &opts->view.lines, NULL,
		  "add file and line to top, folded, script and trace" },
		{ 0, "interpreter-frames", OPTION_FLAG, &opts->with_interpreter_frames, NULL,
		  "keep Python's own C functions in top, folded, html and svg" },
		{ 0, "rows", OPTION_COUNT, &rows, "N", "rows of top; default 40 on a terminal, else all" },
		{ 0, "by", OPTION_STRINGS, &typed.by, "KEY,...", "a row of top for each KEY, or each combination" },
		{ 0, "callers", OPTION_STRING, &typed.callers, "FUNCTION", "the tree of those that call FUNCTION" },
		{ 0, "callees", OPTION_STRING, &typed.callees, "FUNCTION", "the tree of those that FUNCTION calls" },
		{ 0, "base", OPTION_STRINGS, &base, "INPUT", "compare with this earlier profile" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options, .more_options = query.table, .sources = &query.sources };
	cli_parse(&report_command, argc, argv, &arguments);
	opts->base = (struct report_inputs){ base.items, base.count };
	opts->view.row_limit = rows;
	return choose_format(opts, typed.format) ?: choose_view(opts, &typed) ?: query_options_run(&report_command, &query, arguments.operands, arguments.operand_count);
}

const struct command report_command = {
	.name = "report",
	.summary = "Name the samples of a capture, a perf.data, a trace.dat or a core dump",
	.usage = "[INPUT...] [OPTIONS]",
	.details = "Several inputs are merged. Without one, it reads capture.symv, perf.data or trace.dat.\n"
		   "Without --format, the format is the one that the extension of -o names, else trace for a\n"
		   "trace.dat, threads for a core dump, else top. Standard error says what stayed unnamed.\n"
		   "A KEY is " GROUP_KEY_NAMES ".",
	.example = "symvault report capture.symv -o profile.html",
	.run = run,
};
