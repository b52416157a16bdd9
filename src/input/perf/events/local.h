/* What this machine's files can add to a perf.data that was recorded on it. The file has no dates of its own. */
#pragma once

#include "model/recording.h"

struct perf_local {
	bool is_this_boot;
	bool is_untimed;     /* the time zero is the file's birth, and its other times mean nothing */
	bool is_original;    /* the file's last change is perf's own, when it wrote the build IDs */
	int64_t epoch_ns;    /* the date of the recording's time zero; if in doubt, an early one */
	int64_t finished_ns; /* the date of the file's last change */
};

struct perf_local perf_local_inspect(const struct recording *recording);

/* The date at which the file at `path` last changed, if that was before perf read its build ID. Otherwise zero. */
int64_t perf_local_change_date(const struct perf_local *local, const char *path, const struct file_key *mapped);

/* The life of one address space. Zero is "from before the recording", or "past its end". */
struct perf_life {
	uint64_t from_ns;
	uint64_t until_ns;
};

/* These leave `*ret` alone unless the file is there, and is tied to that process or mapping. */
must_check struct symv_error *perf_local_read_perf_map(const struct perf_local *local, const char *path,
						       struct perf_life life, struct blob **ret);
must_check struct symv_error *perf_local_read_jitdump(const struct perf_local *local, const char *path,
						      const struct file_key *key, struct blob **ret);
