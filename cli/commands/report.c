#include "tools/report.h"

#include "cli.h"

enum {
	ROWS_ON_A_TERMINAL = 40
};

#define FORMAT_NAMES "top|folded|script|trace|jsonl|pprof|html"

extern const struct command report_command;

static void tell(void *context, const char *finding, const char *remedy)
{
	(void)context;
	cli_say("%s%s%s", finding, remedy ? "; " : "", remedy ? remedy : "");
}

static bool writes_to_terminal(const struct report_opts *opts)
{
	return (!opts->output || strcmp(opts->output, "-") == 0) && isatty(STDOUT_FILENO);
}

/* What people try first, though it gets them a text table. */
static void warn_of_extension(const char *output)
{
	static const char *const guesses[][2] = {
		{ ".svg", "a flame graph, use .html" }, { ".png", "a flame graph, use .html" },
		{ ".pdf", "a flame graph, use .html" }, { ".json", "JSON, use .jsonl" },
		{ ".pb", "pprof, use .pb.gz" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
		if (span_ends_with(span_of_string(output), guesses[i][0]))
			cli_say("warning: %s gets plain text, since %s names no format; for %s", output, guesses[i][0],
				guesses[i][1]);
	}
}

/* Completes the options, or returns STATUS_USAGE. */
static int check_options(struct report_opts *opts, const char *format_name)
{
	if (opts->inputs.count == 0)
		return cli_usage_error(&report_command, "name a capture, a perf.data or a trace.dat");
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
	if (opts->query.filter.until_ns && opts->query.filter.since_ns > opts->query.filter.until_ns)
		return cli_usage_error(&report_command, "--since is later than --until");
	if (!opts->format && opts->output)
		warn_of_extension(opts->output);
	if (!opts->row_limit && writes_to_terminal(opts))
		opts->row_limit = ROWS_ON_A_TERMINAL;
	return STATUS_DONE;
}

static int run(int argc, char **argv)
{
	struct cli_sources sources = { 0 };
	struct report_opts opts = { .store = &sources.store, .sources = &sources.capture, .tell = tell };
	struct sample_filter *filter = &opts.query.filter;
	struct string_list base = { 0 };
	const char *format = NULL;
	uint32_t rows = 0;
	const struct cli_option options[] = {
		{ 0, "format", OPTION_STRING, &format, "FORMAT", FORMAT_NAMES },
		{ 'o', "output", OPTION_STRING, &opts.output, "FILE", "write to FILE" },
		{ 0, "lines", OPTION_FLAG, &opts.lines, NULL, "add file and line to top, folded, script and trace" },
		{ 0, "no-inlines", OPTION_FLAG, &opts.no_inlines, NULL, "count inlined code as its real function" },
		{ 0, "no-demangle", OPTION_FLAG, &opts.no_demangle, NULL, "keep C++ and Rust names mangled" },
		{ 0, "rows", OPTION_COUNT, &rows, "N", "rows of top; default 40 on a terminal, else all" },
		{ 0, "base", OPTION_STRINGS, &base, "INPUT", "compare with this earlier profile" },
		{ 0, "event", OPTION_STRING, &filter->type, "NAME", "only this event" },
		{ 0, "pid", OPTION_PID, &filter->pid, "PID", "only this process" },
		{ 0, "comm", OPTION_STRING, &filter->comm, "NAME", "only threads with this name" },
		{ 0, "cgroup", OPTION_STRING, &filter->cgroup, "TEXT", "only cgroups whose path holds TEXT" },
		{ 0, "since", OPTION_SECONDS, &filter->since_ns, "SECONDS", "from this time, on the input's clock" },
		{ 0, "until", OPTION_SECONDS, &filter->until_ns, "SECONDS", "up to this time" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options, .sources = &sources };
	cli_parse(&report_command, argc, argv, &arguments);
	opts.inputs = (struct report_inputs){ (const char *const *)arguments.operands, arguments.operand_count };
	opts.base = (struct report_inputs){ base.items, base.count };
	opts.row_limit = rows;
	int status = check_options(&opts, format);
	if (status != STATUS_DONE)
		return status;
	bool damaged = false;
	status = cli_status(report_run(&opts, &damaged));
	return status == STATUS_DONE && damaged ? STATUS_DAMAGED : status;
}

const struct command report_command = {
	.name = "report",
	.summary = "Name the samples of a capture, a perf.data or a trace.dat",
	.usage = "INPUT... [OPTIONS]",
	.details = "Several inputs are merged. Without --format, the format is the one that the extension of\n"
		   "-o names, else trace for a trace.dat, else top. Standard error says what stayed unnamed.",
	.example = "symvault report capture.symv -o profile.html",
	.run = run,
};
