#include "kernel/format/kallsyms.h"
#include "base/io/writer.h"
#include "cli.h"
#include "kernel/describe.h"
#include "kernel/export/kallsyms_at.h"
#include "kernel/live/files.h"
#include "kernel/watch/reading.h"
#include "resolve/capture.h"
#include "tools/overwrite.h"

static int run(int argc, char **argv);

const struct command kallsyms_command = {
	.name = "kallsyms",
	.summary = "Print a consistent table of the kernel's symbols",
	.usage = "[--with CAPTURE [--time SECONDS]] [-o FILE]",
	.details = "One read of /proc/kallsyms loses or repeats lines when a module or a BPF program comes or goes. In "
		   "this table, whatever lived through the call appears exactly once. With a capture, it is the table "
		   "as it was at that time.",
	.example = "sudo symvault kallsyms > kallsyms.txt",
	.run = run,
};

/* BPF programs may have come from the kernel's list of them, and not from kallsyms. */
static bool shows_addresses(struct span table)
{
	struct kallsyms_reader reader = { .rest = table };
	for (struct kallsyms_line line; kallsyms_next(&reader, &line);)
		if (line.address && !kallsyms_owner_is_generated(line.owner))
			return true;
	return false;
}

static struct symv_error *print(const char *source, struct span table, const char *output)
{
	if (!shows_addresses(table))
		return error_new(SYMV_ERROR_INVALID, "%s: %s", source, KERNEL_RESTRICTED_ADVICE);
	auto_writer struct writer *writer = NULL;
	/* It shows where the kernel is in memory. */
	TRY(writer_create(output, 0600, &writer));
	TRY(writer_write(writer, table));
	return writer_finish(writer);
}

static struct symv_error *print_live(const char *output)
{
	auto_blob struct blob *table = NULL;
	TRY(kernel_reading_table(cli_notices(), &table));
	return print(LIVE_KALLSYMS_PATH, blob_bytes(table), output);
}

static int print_captured(const char *path, uint64_t time_ns, const char *output)
{
	struct symv_store_opts store_opts = { .size = sizeof(store_opts), .warn = cli_warn };
	struct symv_capture_opts capture_opts = { .size = sizeof(capture_opts), .path = path };
	auto_symv_store struct symv_store *store = NULL;
	auto_capture struct symv_capture *capture = NULL;
	scoped(buffer_release) struct buffer table = { 0 };
	struct symv_error *err = symv_store_create(&store_opts, &store);
	if (!err)
		err = symv_capture_create(store, &capture_opts, &capture);
	if (!err)
		err = kallsyms_at(capture, time_ns, &table);
	if (err)
		return cli_status(err);
	return cli_status_with_damage(print(path, buffer_span(&table), output), symv_capture_damage(capture));
}

static int run(int argc, char **argv)
{
	const char *with = NULL;
	const char *output = NULL;
	uint64_t time_ns = TIME_ANY;
	const struct cli_option options[] = {
		{ 0, "with", OPTION_STRING, &with, "CAPTURE", "take the table from this capture" },
		{ 0, "time", OPTION_MOMENT, &time_ns, "SECONDS", "on CLOCK_MONOTONIC; default the capture's end" },
		{ 'o', "output", OPTION_STRING, &output, "FILE", "write here instead of to standard output" },
		{ 0 },
	};
	struct cli_arguments arguments = { .options = options };
	cli_parse(&kallsyms_command, argc, argv, &arguments);
	if (arguments.operand_count)
		return cli_usage_error(&kallsyms_command, "unexpected '%s'; name a capture with --with",
				       arguments.operands[0]);
	cli_check_time(&kallsyms_command, time_ns, with);
	struct symv_error *refusal = refuse_to_overwrite_recording(output, RECORDING_NONE);
	if (refusal)
		return cli_status(refusal);
	return with ? print_captured(with, time_ns, output) : cli_status(print_live(output));
}
