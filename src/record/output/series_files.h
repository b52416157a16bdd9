/* The files of a series. For "logs/app.symv" they are logs/app.000001.symv, logs/app.000002.symv, and so on. */
#pragma once

#include "base/error.h"
#include "base/span.h"

/* It points into the path. */
struct series_files {
	struct span folder; /* with its slash; may be empty */
	struct span stem;
	struct span extension;
	uint64_t last_number;
	uint64_t first_number; /* of this run */
	uint64_t first_disposable;
};

/* The numbers go on from those of an earlier run, so nothing is ever replaced. */
must_check struct symv_error *series_files_open(const char *path, struct series_files *ret);
/* Free it. NULL without memory. */
char *series_files_next(struct series_files *files);
/*
 * Says whether this run's files may be deleted, by it or by the runs that follow. A hidden file, logs/.app.symv.keep,
 * holds the number from which on every run has said so.
 */
must_check struct symv_error *series_files_mark(struct series_files *files, bool are_disposable);
/* Deletes the disposable ones, except for that many with the highest numbers. */
must_check struct symv_error *series_files_prune(const struct series_files *files, uint64_t count);
