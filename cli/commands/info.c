#include "base/io/writer.h"
#include "cli.h"
#include "tools/inspection_text.h"

extern const struct command info_command;

static struct symv_error *print_info(const char *path, struct inspection *inspection)
{
	TRY(inspect_recording(path, false, cli_notices(), inspection));
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(NULL, 0, &writer));
	inspection_format_info(&writer->out, inspection);
	return writer_finish(writer);
}

static int run(int argc, char **argv)
{
	struct cli_arguments arguments = { 0 };
	cli_parse(&info_command, argc, argv, &arguments);
	if (arguments.operand_count != 1)
		return cli_usage_error(&info_command, "name one capture");
	scoped(inspection_release) struct inspection inspection = { 0 };
	struct symv_error *err = print_info(arguments.operands[0], &inspection);
	return cli_status_with_damage(err, inspection.damage.count ? inspection.damage.items[0] : NULL);
}

const struct command info_command = {
	.name = "info",
	.summary = "Show what a capture holds",
	.usage = "CAPTURE",
	.details = "Shows its machine, time span, samples and objects. It also reads a perf.data or a trace.dat.",
	.example = "symvault info capture.symv",
	.run = run,
};
