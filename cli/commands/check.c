#include "base/io/writer.h"
#include "cli.h"
#include "tools/inspection_text.h"

extern const struct command check_command;

static struct symv_error *check(const char *path, bool *has_problems)
{
	scoped(inspection_release) struct inspection inspection = { 0 };
	TRY(inspect_recording(path, true, cli_notices(), &inspection));
	*has_problems |= inspection_has_problems(&inspection);
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(NULL, 0, &writer));
	inspection_format_check(&writer->out, &inspection);
	return writer_finish(writer);
}

static int run(int argc, char **argv)
{
	struct cli_arguments arguments = { 0 };
	cli_parse(&check_command, argc, argv, &arguments);
	if (arguments.operand_count == 0)
		return cli_usage_error(&check_command, "name a capture");
	bool has_problems = false, failed = false;
	for (size_t i = 0; i < arguments.operand_count; i++)
		failed |= cli_status(check(arguments.operands[i], &has_problems)) != STATUS_DONE;
	return failed ? STATUS_FAILED : has_problems ? STATUS_DAMAGED : STATUS_DONE;
}

const struct command check_command = {
	.name = "check",
	.summary = "Test a capture's checksums, and list its gaps and the files that it missed",
	.usage = "CAPTURE...",
	.details = "The status is 3 if a capture is cut or damaged, has a gap, or missed a file.",
	.example = "symvault check capture.symv",
	.run = run,
};
