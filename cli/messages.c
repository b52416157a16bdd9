/* Everything that goes to standard error: messages and warnings. */
#include <stdarg.h>
#include <stdio.h>

#include "base/io/format.h"
#include "base/notices.h"
#include "commands.h"
#include "progress.h"

void cli_say(const char *format, ...)
{
	char *formatted;
	va_list args;
	va_start(args, format);
	auto_free char *message = vasprintf(&formatted, format, args) < 0 ? NULL : formatted;
	va_end(args);
	scoped(buffer_release) struct buffer line = { 0 };
	format_name(&line, message);
	const char *text = buffer_string(&line);

	progress_print_between(*text ? text : "out of memory");
}

int cli_usage_error(const struct command *command, const char *format, ...)
{
	char mistake[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(mistake, sizeof(mistake), format, args);
	va_end(args);
	cli_say("%s; see '%s %s --help'", mistake, this_program.name, command->name);
	return STATUS_USAGE;
}

int cli_status(struct symv_error *err)
{
	return cli_status_with_damage(err, NULL);
}

int cli_status_with_damage(struct symv_error *err, const char *damage)
{
	auto_error struct symv_error *failure = err;
	if (failure)
		progress_forget_tasks();
	if (failure || damage)
		cli_say("%s", failure ? symv_error_message(failure) : damage);
	return failure ? STATUS_FAILED : damage ? STATUS_DAMAGED : STATUS_DONE;
}

void cli_warn(void *context, const char *message)
{
	(void)context;
	cli_say("warning: %s", message);
}

void cli_tell(void *context, const char *finding, const char *remedy)
{
	(void)context;
	cli_say("%s%s%s", finding, remedy ? "; " : "", remedy ? remedy : "");
}

struct notices *cli_notices(void)
{
	static struct notices notices = { cli_warn, cli_progress, NULL, PTHREAD_MUTEX_INITIALIZER };
	return &notices;
}
