/* symvault maps */
#include "tools/maps.h"

#include "cli.h"

extern const struct command maps_command;

static struct symv_error *list(const struct symv_capture *capture, const struct maps_opts *opts)
{
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(NULL, 0, &writer));
	TRY(maps_write(capture, opts, writer));
	return writer_finish(writer);
}

static int run(int argc, char **argv)
{
	struct maps_opts opts = { 0 };
	struct cli_sources sources = { 0 };
	int format = 0;
	const struct cli_option options[] = {
		{ 'p', "pid", OPTION_PID, &opts.pid, "PID",
		  "one process of the capture, or without one a live process" },
		{ 0, "time", OPTION_MOMENT, &opts.time_ns, "SECONDS", "only what was mapped then, on CLOCK_MONOTONIC" },
		{ 0, "format", OPTION_CHOICE, &format, "text|jsonl", "default text" },
		{ 0 },
	};
	struct cli_arguments arguments = { options, &sources };
	cli_parse(&maps_command, argc, argv, &arguments);
	if (arguments.operand_count > (sources.capture.path ? 0U : 1U))
		return cli_usage_error(&maps_command, "maps lists one capture at a time");
	if (arguments.operand_count)
		sources.capture.path = arguments.operands[0];
	if (!sources.capture.path)
		sources.capture.live_pid = opts.pid;
	if (!cli_sources_named(&sources))
		return cli_usage_error(&maps_command, "name a source, such as --with CAPTURE, --pid PID or --kernel");
	cli_check_time(&maps_command, opts.time_ns, sources.capture.path);
	opts.json = format == 1;

	auto_symv_store struct symv_store *store = NULL;
	auto_capture struct symv_capture *capture = NULL;
	struct symv_error *err = symv_store_create(&sources.store, &store);
	if (!err)
		err = symv_capture_create(store, &sources.capture, &capture);
	if (!err)
		err = list(capture, &opts);
	return cli_status_with_damage(err, capture ? symv_capture_damage(capture) : NULL);
}

const struct command maps_command = {
	.name = "maps",
	.summary = "List what was mapped where, and when",
	.usage = "[SOURCES] [--pid PID] [--time SECONDS] [--format text|jsonl]",
	.details = "Lists executable mappings, kernel code and aliases of the kernel's text. A capture can also be the "
		   "operand.",
	.example = "symvault maps --with capture.symv --pid 812",
	.run = run,
};
