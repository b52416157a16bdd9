/* Everything that goes to standard error: messages, warnings and progress. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/io/format.h"
#include "base/notices.h"
#include "base/time.h"
#include "commands.h"

#define PROGRESS_DELAY_NS (500 * NS_PER_MS)
#define PROGRESS_INTERVAL_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

static struct {
	pthread_mutex_t lock;
	uint64_t next_ns; /* zero before the first task */
	bool shown;
} progress = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void erase_progress(void)
{
	if (progress.shown)
		fputs(ERASE_LINE, stderr);
	progress.shown = false;
}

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

	hold_lock(&progress.lock);
	erase_progress();
	fprintf(stderr, "symvault: %s\n", *text ? text : "out of memory");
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
	if (failure || damage)
		cli_say("%s", failure ? symv_error_message(failure) : damage);
	return failure ? STATUS_FAILED : damage ? STATUS_DAMAGED : STATUS_DONE;
}

void cli_warn(void *context, const char *message)
{
	(void)context;
	cli_say("warning: %s", message);
}

void cli_progress(void *context, const char *task, uint64_t done, uint64_t total)
{
	(void)context;
	uint64_t now = monotonic_ns();
	hold_lock(&progress.lock);
	if (!progress.next_ns)
		progress.next_ns = isatty(STDERR_FILENO) ? now + PROGRESS_DELAY_NS : UINT64_MAX;
	if (done == total) {
		erase_progress();
		return;
	}
	if (now < progress.next_ns)
		return;
	progress.next_ns = now + PROGRESS_INTERVAL_NS;
	/* Kept short, since a line that wraps cannot be erased. */
	scoped(buffer_release) struct buffer line = { 0 };
	format_text(&line, span_head(span_of_string(task), 60));
	if (total > done)
		buffer_printf(&line, ": %.0f%%", 100 * (double)done / (double)total);
	else
		buffer_printf(&line, ": %" PRIu64, done);
	fprintf(stderr, ERASE_LINE "%s", buffer_string(&line));
	progress.shown = true;
}

struct notices *cli_notices(void)
{
	static struct notices notices = { cli_warn, cli_progress, NULL, PTHREAD_MUTEX_INITIALIZER };
	return &notices;
}
