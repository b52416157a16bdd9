#include "progress.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/io/format.h"
#include "base/threads/thread.h"
#include "base/time.h"
#include "cli.h"

#define DELAY_NS (500 * NS_PER_MS)
#define INTERVAL_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"
#define TASK_LIMIT 8
#define TASK_NAME_SIZE 61 /* short, since a line that wraps cannot be erased */

struct task {
	char name[TASK_NAME_SIZE];
	uint64_t done;
	uint64_t total;
};

static struct {
	pthread_mutex_t lock;
	bool has_begun;
	bool is_on_terminal;
	bool is_shown;
	uint64_t started_ns; /* of the first task, or the first after a pause */
	uint64_t idle_since_ns;
	struct task tasks[TASK_LIMIT]; /* the last began inside the others */
	size_t count;
} progress = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void erase(void)
{
	if (progress.is_shown)
		fputs(ERASE_LINE, stderr);
	progress.is_shown = false;
}

/* The seconds show that a task which cannot count its steps has not hung. */
static void show(void)
{
	hold_lock(&progress.lock);
	uint64_t elapsed_ns = monotonic_ns() - progress.started_ns;
	if (!progress.count || elapsed_ns < DELAY_NS)
		return;
	const struct task *task = &progress.tasks[progress.count - 1];
	scoped(buffer_release) struct buffer line = { 0 };
	format_name(&line, task->name);
	if (task->done && task->total > task->done)
		buffer_printf(&line, ": %.0f%%", 100 * (double)task->done / (double)task->total);
	else if (task->done)
		buffer_printf(&line, ": %" PRIu64, task->done);
	fprintf(stderr, ERASE_LINE "%s (%.1f s)", buffer_string(&line), (double)elapsed_ns / NS_PER_SECOND);
	progress.is_shown = true;
}

static void *tick(void *context)
{
	while (nanosleep(&(struct timespec){ .tv_nsec = INTERVAL_NS }, NULL) == 0)
		show();
	return context;
}

/* Without its thread there is no line, which fails nothing. */
static void begin(void)
{
	progress.has_begun = true;
	progress.is_on_terminal = isatty(STDERR_FILENO);
	pthread_t thread;
	auto_error struct symv_error *err =
		progress.is_on_terminal ? thread_start("symv-progress", tick, NULL, &thread) : NULL;
	if (progress.is_on_terminal && !err)
		pthread_detach(thread);
}

void cli_progress(void *context, const char *name, uint64_t done, uint64_t total)
{
	(void)context;
	hold_lock(&progress.lock);
	if (!progress.has_begun)
		begin();
	if (!progress.is_on_terminal)
		return;
	struct task task = { .done = done, .total = total };
	snprintf(task.name, sizeof(task.name), "%s", name);
	size_t index = 0;
	while (index < progress.count && strcmp(progress.tasks[index].name, task.name) != 0)
		index++;
	if (done == total && index < progress.count) {
		memmove(&progress.tasks[index], &progress.tasks[index + 1], (--progress.count - index) * sizeof(task));
		progress.idle_since_ns = monotonic_ns();
		erase();
	} else if (done != total && index < TASK_LIMIT) {
		if (!progress.count && monotonic_ns() - progress.idle_since_ns > DELAY_NS)
			progress.started_ns = monotonic_ns();
		progress.tasks[index] = task;
		progress.count = MAX(progress.count, index + 1);
	}
}

void progress_print_between(const char *message)
{
	hold_lock(&progress.lock);
	erase();
	fprintf(stderr, "symvault: %s\n", message);
}

void progress_forget_tasks(void)
{
	hold_lock(&progress.lock);
	progress.count = 0;
	erase();
}
