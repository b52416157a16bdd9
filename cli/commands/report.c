#include "tools/report.h"

#include "base/io/text.h"
#include "cli.h"

enum {
	ROWS_ON_A_TERMINAL = 40
};

#define FORMAT_NAMES "top|folded|script|trace|jsonl|pprof|html|firefox|svg"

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
	struct string_list inputs;
	struct string_list by;
	const char *callers;
	const char *callees;
	const char *since;
	const char *until;
};

static int choose_inputs(struct report_opts *opts, struct string_list named)
{
	static const char *usual;
	if (named.count && opts->inputs.count)
		return cli_usage_error(&report_command, "name the inputs either with -i or without it");
	if (named.count)
		opts->inputs = (struct report_inputs){ named.items, named.count };
	if (opts->inputs.count)
		return STATUS_DONE;
	usual = input_find_usual();
	opts->inputs = (struct report_inputs){ &usual, 1 };
	return usual ? STATUS_DONE
		     : cli_usage_error(&report_command,
				       "this folder has no capture.symv, perf.data or trace.dat: name a recording");
}

static int parse_bound(const char *option, const char *text, struct time_bound *ret)
{
	struct span seconds = text_trim(span_of_string(text));
	*ret = (struct time_bound){ .is_set = text != NULL, .is_relative = span_starts_with(seconds, "+") };
	if (!text || text_parse_seconds(span_after(seconds, ret->is_relative), &ret->time_ns))
		return STATUS_DONE;
	return cli_usage_error(&report_command, "%s takes seconds, such as 812.337 or +1.5, not '%s'", option, text);
}

static int choose_times(struct sample_filter *filter, const struct typed_options *typed)
{
	int status = parse_bound("--since", typed->since, &filter->since)
			     ?: parse_bound("--until", typed->until, &filter->until);
	if (!status && filter->until.is_set && filter->since.is_relative == filter->until.is_relative &&
	    filter->since.time_ns > filter->until.time_ns)
		return cli_usage_error(&report_command, "--since is later than --until");
	return status;
}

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
	struct cli_sources sources = { 0 };
	struct report_opts opts = { .store = &sources.store, .sources = &sources.capture, .tell = tell };
	struct sample_filter *filter = &opts.query.filter;
	struct string_list base = { 0 };
	struct typed_options typed = { 0 };
	uint32_t rows = 0;
	const struct cli_option options[] = {
		{ 'i', "input", OPTION_STRINGS, &typed.inputs, "INPUT", "read this recording, as with perf" },
		{ 0, "format", OPTION_STRING, &typed.format, "FORMAT", FORMAT_NAMES },
		{ 'o', "output", OPTION_STRING, &opts.output, "FILE", "write to FILE" },
		{ 0, "lines", OPTION_FLAG, &opts.view.lines, NULL,
		  "add file and line to top, folded, script and trace" },
		{ 0, "no-inlines", OPTION_FLAG, &opts.no_inlines, NULL, "count inlined code as its real function" },
		{ 0, "no-demangle", OPTION_FLAG, &opts.no_demangle, NULL, "keep C++ and Rust names mangled" },
		{ 0, "rows", OPTION_COUNT, &rows, "N", "rows of top; default 40 on a terminal, else all" },
		{ 0, "by", OPTION_STRINGS, &typed.by, "KEY,...", "a row of top for each KEY, or each combination" },
		{ 0, "callers", OPTION_STRING, &typed.callers, "FUNCTION", "the tree of those that call FUNCTION" },
		{ 0, "callees", OPTION_STRING, &typed.callees, "FUNCTION", "the tree of those that FUNCTION calls" },
		{ 0, "base", OPTION_STRINGS, &base, "INPUT", "compare with this earlier profile" },
		{ 0, "event", OPTION_STRING, &filter->type, "NAME", "only this event; wall is CPU time and waits" },
		{ 0, "pid", OPTION_PID, &filter->pid, "PID", "only this process" },
		{ 0, "tid", OPTION_PID, &filter->tid, "TID", "only this thread" },
		{ 0, "comm", OPTION_STRING, &filter->comm, "NAME", "only threads with this name" },
		{ 0, "cgroup", OPTION_STRING, &filter->cgroup, "PATH",
		  "only this cgroup and those below; or part of a path" },
		{ 0, "since", OPTION_STRING, &typed.since, "SECONDS", "from this time; +1.5 counts from the start" },
		{ 0, "until", OPTION_STRING, &typed.until, "SECONDS", "up to this time" },
		{ 0, "focus", OPTION_STRING, &opts.query.focus, "REGEX", "only stacks that have a matching frame" },
		{ 0, "ignore", OPTION_STRING, &opts.query.ignore, "REGEX", "no stack that has a matching frame" },
		{ 0, "no-idle", OPTION_FLAG, &opts.query.no_idle, NULL, "leave out the threads that never ran" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options, .sources = &sources };
	cli_parse(&report_command, argc, argv, &arguments);
	opts.inputs = (struct report_inputs){ (const char *const *)arguments.operands, arguments.operand_count };
	opts.base = (struct report_inputs){ base.items, base.count };
	opts.view.row_limit = rows;
	int status = choose_format(&opts, typed.format) ?: choose_view(&opts, &typed) ?: choose_times(filter, &typed) ?: choose_inputs(&opts, typed.inputs);
	if (status != STATUS_DONE)
		return status;
	bool damaged = false;
	status = cli_status(report_run(&opts, &damaged));
	return status == STATUS_DONE && damaged ? STATUS_DAMAGED : status;
}

const struct command report_command = {
	.name = "report",
	.summary = "Name the samples of a capture, a perf.data or a trace.dat",
	.usage = "[INPUT...] [OPTIONS]",
	.details = "Several inputs are merged. Without one, it reads capture.symv, perf.data or trace.dat.\n"
		   "Without --format, the format is the one that the extension of -o names, else trace for a\n"
		   "trace.dat, else top. Standard error says what stayed unnamed.\n"
		   "A KEY is " GROUP_KEY_NAMES ".",
	.example = "symvault report capture.symv -o profile.html",
	.run = run,
};
