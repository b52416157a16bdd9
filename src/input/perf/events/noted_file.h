/*
 * perf reads build IDs by path when it ends, so the ID that it notes can be that of a file which replaced the mapped
 * one. Two files on the recording's machine can show that: the one at the path, and the one that perf linked into its
 * cache.
 */
#pragma once

#include "input/perf/events/local.h"

struct perf_noted_file {
	const char *path;
	struct span build_id; /* as perf noted it */
	struct file_key key;  /* as it was mapped */
};

/* The date from which on mappings of the path had the noted build ID. Zero if nothing shows a change. */
int64_t perf_change_date(const struct perf_local *local, const struct perf_noted_file *noted);
