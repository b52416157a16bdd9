#include "cli.h"
#include "commands/record_summary.h"
#include "record/signals.h"

extern const struct command snapshot_command;

static struct symv_error *take_snapshot(const struct recorder_options *options)
{
	scoped(signals_release) struct signals signals = { -1, -1 };
	TRY(signals_take_over(&signals));
	signals_give_back_requests(&signals);
	scoped(destination_release) struct destination destination = DESTINATION_NONE;
	TRY(destination_prepare(options->path, -1, &destination));
	auto_recorder struct recorder *recorder = NULL;
	TRY(recorder_start(options, &destination, &recorder));
	TRY(recorder_finish(recorder));
	struct recorder_summary summary = recorder_summary(recorder);
	print_recording_summary(&summary);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct recorder_options options = { .path = DEFAULT_CAPTURE_PATH, .is_snapshot = true };
	struct pid_list pids = { 0 };
	bool all = false;
	const struct cli_option table[] = {
		{ 'o', "output", OPTION_STRING, &options.path, "FILE",
		  "write here, or to standard output for -; default " DEFAULT_CAPTURE_PATH },
		{ 0, "kcore", OPTION_FLAG, &options.copy_kernel_code, NULL, "also copy the kernel's code" },
		{ 0, "thin", OPTION_FLAG, &options.thin, NULL, "leave out the files that have a build ID" },
		{ 'p', "pid", OPTION_PIDS, &pids, "PID[,PID...]", "take these processes" },
		{ 'a', "all", OPTION_FLAG, &all, NULL, "take every process" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = table };
	cli_parse(&snapshot_command, argc, argv, &arguments);
	if (arguments.operand_count)
		return cli_usage_error(&snapshot_command,
				       "it takes no operands; name the file with -o, and processes with -p");
	if (all && pids.count)
		return cli_usage_error(&snapshot_command, "choose one of -p and -a");
	if (!*options.path)
		return cli_usage_error(&snapshot_command, "-o needs a file name");
	options.target = (struct record_target){ all ? TARGET_MACHINE : TARGET_PIDS, pids.items, pids.count };
	return cli_status(take_snapshot(&options));
}

const struct command snapshot_command = {
	.name = "snapshot",
	.summary = "Capture what addresses mean at this instant, without perf events",
	.usage = "[-o FILE] [--kcore] [--thin] [-p PID[,PID...] | -a]",
	.details = "It always takes the kernel's symbols, and without -p or -a nothing else. An earlier capture is "
		   "kept as FILE.old.",
	.example = "symvault snapshot -p 1234 && symvault resolve --with capture.symv --pid 1234 0x55d0c0a01234",
	.run = run,
};
