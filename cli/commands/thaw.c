#include <errno.h>
#include <string.h>

#include "cli.h"
#include "kernel/watch/freeze.h"

/* As in a shell. */
enum {
	STATUS_CANNOT_RUN = 126,
	STATUS_NOT_FOUND = 127,
};

static int run(int argc, char **argv);

const struct command thaw_command = {
	.name = "thaw",
	.summary = "Run a command with the live /proc/kallsyms",
	.usage = "COMMAND...",
	.details = "Under 'record --freeze-kallsyms', this gives a workload the kernel's own file back, while the tool "
		   "that runs it keeps the frozen one. Elsewhere it only runs the command.",
	.example = "symvault record --no-samples --freeze-kallsyms -- trace-cmd record -e sched symvault thaw ./tests",
	.run = run,
};

static int run(int argc, char **argv)
{
	struct cli_arguments arguments = { .operands_end_options = true };
	cli_parse(&thaw_command, argc, argv, &arguments);
	if (arguments.operand_count == 0)
		return cli_usage_error(&thaw_command, "no command to run");
	if (cli_status(freeze_leave()) != STATUS_DONE)
		return STATUS_FAILED;
	execvp(arguments.operands[0], arguments.operands);
	int errnum = errno;
	cli_say("cannot run %s: %s", arguments.operands[0], strerror(errnum));
	return errnum == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}
