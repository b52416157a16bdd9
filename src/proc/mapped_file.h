/* Getting at the file behind a mapping, and never at one that merely has its path. */
#pragma once

#include "identity/identity.h"
#include "proc/path_lookup.h"
#include "proc/procfs.h"

/* File times come from the kernel's tick, so one can be this much earlier than the write that it stands for. */
#define FILE_TIME_SLACK_NS UINT64_C(12000000)

struct live_file {
	int handle; /* O_PATH, so getting it asked nothing of the file's driver or server */
	struct file_version version;
	uid_t owner;
	uint32_t link_count;
};

#define LIVE_FILE_NONE ((struct live_file){ .handle = -1 })

void live_file_release(struct live_file *file);

/* Where to look. A folder that is negative is one of a task that has gone. */
struct live_file_search {
	const struct live_mapping *mapping;
	uint64_t mapped_ns; /* on CLOCK_MONOTONIC; zero to take whatever the file holds now */
	int process;
	int relative; /* a task that probably has the same root, such as its parent */
};

/* The error says why the file cannot be had, without naming it. */
must_check struct symv_error *live_file_find(const struct live_file_search *search, struct live_file *ret);
/*
 * The usual case, without /proc and without waiting for any disk or server: the kernel's cache has the mapped inode at
 * its path, and it has not changed since well before it was mapped.
 */
bool live_file_from_cache(const struct live_mapping *mapping, uint64_t mapped_ns, struct file_version *ret);
/* The regular file at a path that stays inside the folder `root`. */
must_check struct symv_error *live_file_in_root(int root, const char *path, struct live_file *ret);

/*
 * For reading. A FUSE server that never answers leaves its reader unkillable, so such a file is fetched by a child
 * process, and the descriptor is that of a temporary copy.
 */
must_check struct symv_error *live_file_open(const struct live_file *file, int process, int *ret);
/* Fails if the key has another generation than the open file; fills it in if it has none. */
must_check struct symv_error *live_file_check_generation(int fd, struct file_key *key);
/* Fails if it was written to since it was found. Renaming or deleting it is no change. */
must_check struct symv_error *live_file_check_unchanged(const struct live_file *file);
/* Takes the file as it is now for its version. */
void live_file_refresh(struct live_file *file);
/* Whether it was written so recently that another write could leave its times as they are. */
bool live_file_is_fresh(const struct live_file *file);

/* A time of CLOCK_MONOTONIC as files have theirs. */
uint64_t live_file_time(uint64_t monotonic_time_ns);
