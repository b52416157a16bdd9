/* What this machine's files can add to a perf.data that was recorded on it. The file has no dates of its own. */
#pragma once

#include <sys/stat.h>

#include "base/time.h"
#include "model/recording.h"

/* File dates move in ticks, and the scheduler's clock wanders from CLOCK_MONOTONIC. */
#define DATE_SLACK_NS ((int64_t)NS_PER_SECOND)

static inline int64_t date_of(struct statx_timestamp time)
{
	return (int64_t)((uint64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec);
}

struct perf_local {
	bool is_this_boot;
	bool is_untimed;     /* the time zero is the file's birth, and its other times mean nothing */
	bool is_original;    /* the file's last change is perf's own, when it wrote the build IDs */
	int64_t epoch_ns;    /* the date of the recording's time zero; if in doubt, an early one */
	int64_t ended_ns;    /* the date of its last record */
	int64_t finished_ns; /* the date of the file's last change */
};

struct perf_local perf_local_inspect(const struct recording *recording);

/* Whether the recorded kernel is the very build that runs here. */
bool perf_local_runs_kernel(const struct perf_local *local, const struct recording *recording);

/* The life of one address space. Zero is "from before the recording", or "past its end". */
struct perf_life {
	uint64_t from_ns;
	uint64_t until_ns;
};

/* These leave `*ret` alone unless the file is there, and is tied to that process or mapping. */
must_check struct symv_error *perf_local_read_perf_map(const struct perf_local *local, const char *path,
						       struct perf_life life, struct blob **ret,
						       uint64_t *ret_created_ns);
must_check struct symv_error *perf_local_read_jitdump(const struct perf_local *local, const char *path,
						      const struct file_key *key, struct blob **ret);
