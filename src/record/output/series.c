#include "record/output/series.h"

#include <malloc.h>

#include "base/threads/thread.h"
#include "record/output/series_files.h"

/* How early the next capture starts: time enough to read kallsyms and to get hold of every mapped file. */
#define LEAD_NS NS_PER_SECOND
#define STEP_NS (50 * NS_PER_MS) /* how exactly it keeps to the beat */
#define LARGE_BLOCK_SIZE (256 << 10)

struct series {
	struct series_options options;
	struct series_files files;
	struct destination first;
	struct recorder *current;
	struct recorder *next;
	uint64_t due_ns;
	bool has_run;

	/* Finishing can wait for files and for the disk, so it has a thread. */
	struct recorder *previous;
	pthread_t finisher;
	_Atomic bool is_finished;
	struct symv_error *finish_failure;
};

static struct symv_error *prepare_numbered(struct series *series, struct destination *ret)
{
	auto_free char *path = series_files_next(&series->files);
	return path ? destination_prepare(path, series->options.interrupt, ret) : error_no_memory();
}

struct symv_error *series_create(const struct series_options *options, struct series **ret)
{
	auto_series struct series *series = malloc(sizeof(*series));
	if (!series)
		return error_no_memory();
	*series = (struct series){ .options = *options, .first = DESTINATION_NONE };
	if (options->period_ns) {
		/* Left to adapt, the allocator keeps some megabytes in the arena of each capture's threads. */
		mallopt(M_MMAP_THRESHOLD, LARGE_BLOCK_SIZE);
		TRY(series_files_open(options->path, &series->files));
		TRY(prepare_numbered(series, &series->first));
	} else {
		TRY(destination_prepare(options->path, options->interrupt, &series->first));
	}
	*ret = take_ptr(series);
	return NULL;
}

static void discard_next(struct series *series)
{
	if (!series->next)
		return;
	recorder_undo(series->next);
	recorder_destroy(take_ptr(series->next));
}

void series_destroy(struct series *series)
{
	if (!series)
		return;
	if (series->previous)
		pthread_join(series->finisher, NULL);
	symv_error_destroy(series->finish_failure);
	recorder_destroy(series->previous);
	discard_next(series);
	recorder_destroy(series->current);
	destination_release(&series->first);
	free(series);
}

static void schedule(struct series *series, uint64_t from_ns)
{
	series->due_ns = from_ns + MIN(series->options.period_ns, UINT64_MAX - from_ns);
}

/* The newest `unfinished` files do not count. */
static struct symv_error *prune(const struct series *series, uint64_t unfinished)
{
	uint32_t keep = series->options.keep;
	return keep ? series_files_prune(&series->files, keep + unfinished) : NULL;
}

struct symv_error *series_start(struct series *series, const struct recorder_options *options)
{
	TRY(recorder_start(options, &series->first, &series->current));
	schedule(series, monotonic_ns());
	return series->options.period_ns ? series_files_mark(&series->files, series->options.keep != 0) : NULL;
}

static void *finish_previous(void *context)
{
	struct series *series = context;
	series->finish_failure = recorder_finish(series->previous);
	series->is_finished = true;
	return NULL;
}

static void announce(const struct series *series, const struct recorder *recorder)
{
	struct recorder_summary summary = recorder_summary(recorder);
	series->options.on_capture(&summary);
}

static struct symv_error *retire_previous(struct series *series)
{
	pthread_join(series->finisher, NULL);
	auto_recorder struct recorder *previous = take_ptr(series->previous);
	TRY(take_ptr(series->finish_failure));
	announce(series, previous);
	recorder_destroy(take_ptr(previous));
	malloc_trim(0);
	return NULL;
}

static struct symv_error *hand_over(struct series *series)
{
	TRY(recorder_follow(series->next, series->current));
	if (!recorder_hand_over(series->current, series->next, series->due_ns))
		return NULL;
	TRY(recorder_take_over(series->next, series->current));
	/* It keeps to the beat, unless it has missed one. */
	uint64_t now_ns = monotonic_ns();
	schedule(series, now_ns - series->due_ns < series->options.period_ns / 2 ? series->due_ns : now_ns);
	series->previous = series->current;
	series->current = take_ptr(series->next);
	series->is_finished = false;
	struct symv_error *err = thread_start("symv-finish", finish_previous, series, &series->finisher);
	if (err)
		recorder_destroy(take_ptr(series->previous));
	return err;
}

struct symv_error *series_step(struct series *series, int wake, uint64_t until_ns)
{
	if (series->options.period_ns)
		until_ns = MIN(until_ns, monotonic_ns() + STEP_NS);
	TRY(recorder_step(series->current, wake, until_ns));
	/* As soon as it runs, or a recorder that is killed and restarted again and again would fill the disk. */
	if (!series->has_run)
		TRY(prune(series, 1));
	series->has_run = true;
	if (series->previous && series->is_finished) {
		TRY(retire_previous(series));
		TRY(prune(series, 1));
	}
	if (series->next)
		return hand_over(series);
	/* Never more than two are open, so a slow disk makes captures longer, and memory stays bounded. */
	uint64_t period_ns = series->options.period_ns;
	if (!period_ns || series->previous || monotonic_ns() + MIN(LEAD_NS, period_ns / 2) < series->due_ns)
		return NULL;
	scoped(destination_release) struct destination destination = DESTINATION_NONE;
	TRY(prepare_numbered(series, &destination));
	return recorder_start_next(series->current, &destination, &series->next);
}

struct symv_error *series_finish(struct series *series)
{
	discard_next(series);
	struct symv_error *err = recorder_finish(series->current);
	struct symv_error *earlier = series->previous ? retire_previous(series) : NULL;
	if (earlier) {
		symv_error_destroy(err);
		return earlier;
	}
	TRY(err);
	announce(series, series->current);
	return prune(series, 0);
}

struct recorder *series_current(const struct series *series)
{
	return series->current;
}
