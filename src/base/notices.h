/* How the library, which never prints, passes on warnings and progress. Every function accepts NULL for "nobody". */
#pragma once

#include "base/error.h"

struct notices {
	void (*warn)(void *context, const char *message);
	void (*progress)(void *context, const char *task, uint64_t done, uint64_t total);
	void *context;
	pthread_mutex_t lock; /* the callbacks never run two at once; all zeros is unlocked on Linux */
};

printf_like(2, 3) void notice_warn(struct notices *notices, const char *format, ...);
/* Warns with the error's message, and destroys the error. Does nothing for success. */
void notice_error(struct notices *notices, struct symv_error *err);
/* A task that cannot count its steps. It lasts as long as its scope. */
struct notice_task {
	struct notices *notices;
	const char *name;
};

#define while_doing(notices, name) \
	scoped(notice_task_end) struct notice_task task_at_hand = notice_task_begin(notices, name)
struct notice_task notice_task_begin(struct notices *notices, const char *name);
void notice_task_end(const struct notice_task *task);

/* End each task with done == total. */
void notice_progress(struct notices *notices, const char *task, uint64_t done, uint64_t total);
