#include "base/notices.h"

#include <stdarg.h>
#include <stdio.h>

void notice_warn(struct notices *notices, const char *format, ...)
{
	if (!notices || !notices->warn)
		return;
	char message[8192];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	hold_lock(&notices->lock);
	notices->warn(notices->context, message);
}

void notice_error(struct notices *notices, struct symv_error *err)
{
	if (err)
		notice_warn(notices, "%s", symv_error_message(err));
	symv_error_destroy(err);
}

void notice_progress(struct notices *notices, const char *task, uint64_t done, uint64_t total)
{
	if (!notices || !notices->progress)
		return;
	hold_lock(&notices->lock);
	notices->progress(notices->context, task, done, total);
}

struct notice_task notice_task_begin(struct notices *notices, const char *name)
{
	notice_progress(notices, name, 0, 1);
	return (struct notice_task){ notices, name };
}

void notice_task_end(const struct notice_task *task)
{
	notice_progress(task->notices, task->name, 1, 1);
}
