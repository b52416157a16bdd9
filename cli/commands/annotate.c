#include "commands/query_options.h"

extern const struct command annotate_command;

static const struct output_format formats[] = {
	{ .name = "text", .traits = OUTPUT_NEEDS_LINES | OUTPUT_FOLDS_INTERPRETERS, .write = output_annotation_text },
	{ .name = "jsonl", .traits = OUTPUT_NEEDS_LINES | OUTPUT_FOLDS_INTERPRETERS, .write = output_annotation_jsonl },
};

static int run(int argc, char **argv)
{
	struct query_options query = { 0 };
	query_options_init(&query);
	int format = 0;
	const struct cli_option options[] = {
		{ 0, "asm", OPTION_FLAG, &query.opts.with_instructions, NULL,
		  "show the instructions below their lines" },
		{ 0, "format", OPTION_CHOICE, &format, "text|jsonl", "jsonl has a line for each instruction" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options, .more_options = query.table, .sources = &query.sources };
	cli_parse(&annotate_command, argc, argv, &arguments);
	if (arguments.operand_count == 0)
		return cli_usage_error(&annotate_command, "name a function; symvault report lists them");
	query.opts.annotated = arguments.operands[arguments.operand_count - 1];
	query.opts.format = &formats[format];
	query.opts.with_instructions |= formats[format].write == output_annotation_jsonl;
	return query_options_run(&annotate_command, &query, arguments.operands, arguments.operand_count - 1);
}

const struct command annotate_command = {
	.name = "annotate",
	.summary = "Show a function's source or instructions, with the share of each line",
	.usage = "[INPUT...] FUNCTION [OPTIONS]",
	.details = "Without an input, it reads capture.symv, perf.data or trace.dat. FUNCTION may lack its\n"
		   "parameters and namespaces, and FUNCTION@OBJECT chooses among files. Source is shown only\n"
		   "where something says that it is the one that was compiled.",
	.example = "symvault annotate capture.symv parse_line --asm",
	.run = run,
};
