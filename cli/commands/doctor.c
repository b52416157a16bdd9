#include "tools/doctor.h"
#include "base/io/writer.h"
#include "cli.h"

extern const struct command doctor_command;

static struct symv_error *print_report(void)
{
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(NULL, 0, &writer));
	doctor_report(&writer->out);
	return writer_finish(writer);
}

static int run(int argc, char **argv)
{
	struct cli_arguments arguments = { 0 };
	cli_parse(&doctor_command, argc, argv, &arguments);
	if (arguments.operand_count != 0)
		return cli_usage_error(&doctor_command, "it takes no operand");
	return cli_status(print_report());
}

const struct command doctor_command = {
	.name = "doctor",
	.summary = "Say what this machine allows, and how to get the rest",
	.usage = "",
	.details = "Each ability is tried as the current user. Nothing is recorded or changed.",
	.example = "symvault doctor",
	.run = run,
};
