/*
 * A recording's captures: one, or with a period a numbered series, in which each sample is in exactly one.
 *
 * Each capture has an outbox (outbox.h), which holds what is added until its destination (destination.h) takes it.
 * series_files.h names the files, and removes the old ones.
 */
#pragma once

#include "base/time.h"
#include "record/recorder.h"

#define SHORTEST_ROTATION_NS (100 * NS_PER_MS)

struct series_options {
	const char *path;
	uint64_t period_ns; /* zero for a single capture, at that very path */
	uint32_t keep;      /* zero for all */
	int interrupt;      /* as for destination_prepare() */
	/* Told of each finished capture, on the caller's thread. */
	void (*on_capture)(const struct recorder_summary *summary);
};

struct series;

/* Prepares the first destination, and starts no thread. */
must_check struct symv_error *series_create(const struct series_options *options, struct series **ret);
/* Without series_finish(), the last capture is left cut. */
void series_destroy(struct series *series);
DEFINE_SCOPED(struct series, series_destroy)
#define auto_series scoped(series_destroy_scoped)

/* These are as the recorder's. */
must_check struct symv_error *series_start(struct series *series, const struct recorder_options *options);
must_check struct symv_error *series_step(struct series *series, int wake, uint64_t until_ns);
must_check struct symv_error *series_finish(struct series *series);

/* The one that takes the samples, until the next step. */
struct recorder *series_current(const struct series *series);
