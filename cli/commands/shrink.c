#include "tools/shrink.h"

#include <inttypes.h>

#include "base/io/format.h"
#include "cli.h"

extern const struct command shrink_command;

static int run(int argc, char **argv)
{
	struct cli_sources sources = { 0 };
	struct shrink_opts opts = { .store = &sources.store, .sources = &sources.capture, .tell = cli_tell };
	const struct cli_option options[] = {
		{ 'o', "output", OPTION_STRING, &opts.output, "OUT", "the capture to write" },
		{ 0 },
	};
	struct cli_arguments arguments = { options, &sources };
	cli_parse(&shrink_command, argc, argv, &arguments);
	if (arguments.operand_count != 1 || !opts.output)
		return cli_usage_error(&shrink_command, "name one recording, and the shrunk capture with -o");
	if (strcmp(opts.output, "-") == 0 && isatty(STDOUT_FILENO))
		return cli_usage_error(&shrink_command, "a capture is binary: name a file with -o");
	opts.input = arguments.operands[0];
	struct shrink_outcome outcome;
	if (cli_status(shrink_run(&opts, &outcome)) != STATUS_DONE)
		return STATUS_FAILED;
	scoped(buffer_release) struct buffer size = { 0 };
	format_size(&size, outcome.size);
	cli_say("wrote %s (%s): %" PRIu64 " samples with their names", opts.output, buffer_string(&size),
		outcome.samples);
	return outcome.is_damaged ? STATUS_DAMAGED : STATUS_DONE;
}

const struct command shrink_command = {
	.name = "shrink",
	.summary = "Keep only a recording's samples and their names, to pass it on",
	.usage = "INPUT -o OUT [SOURCES]",
	.details =
		"The shrunk capture gives the same reports, and holds no program, argument or address. Its names are "
		"final, so give it the debug files that it needs now.",
	.example = "symvault shrink capture.symv -o small.symv",
	.run = run,
};
