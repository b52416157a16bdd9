#include "kernel/export/embed.h"

#include "cli.h"

extern const struct command embed_command;

static int run(int argc, char **argv)
{
	struct cli_sources sources = { 0 };
	struct embed_opts opts = { .store = &sources.store, .sources = &sources.capture };
	const struct cli_option options[] = {
		{ 'o', "output", OPTION_STRING, &opts.output, "OUT", "the trace.dat to write" },
		{ 0 },
	};
	struct cli_arguments arguments = { options, &sources };
	cli_parse(&embed_command, argc, argv, &arguments);
	if (arguments.operand_count != 1 || !opts.output)
		return cli_usage_error(&embed_command, "name one trace.dat, and the copy with -o");
	const struct symv_capture_opts *named = &sources.capture;
	if (!named->path && !named->kallsyms && !named->kcore_dir && !(named->flags & SYMV_CAPTURE_LIVE_KERNEL))
		return cli_usage_error(&embed_command,
				       "give the symbols with --with, --kallsyms, --kcore-dir or --kernel");
	opts.trace = arguments.operands[0];
	scoped(arena_release) struct arena arena = { 0 };
	const char *damage = NULL;
	struct symv_error *err = embed(&opts, &arena, &damage);
	return cli_status_with_damage(err, damage);
}

const struct command embed_command = {
	.name = "embed",
	.summary = "Copy a trace.dat with its kernel symbols replaced, for trace-cmd and KernelShark",
	.usage = "TRACE -o OUT [SOURCES]",
	.details =
		"It repairs a trace whose symbols are zeroed or missing. With a capture, it adds the BPF programs and "
		"modules that had gone by the end. A range that had two owners is named symvault_ambiguous.",
	.example = "symvault embed trace.dat -o named.dat --with capture.symv",
	.run = run,
};
