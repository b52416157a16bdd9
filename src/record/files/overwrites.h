/*
 * Writing to a file changes the code of every process that has it mapped, and perf events say nothing of that. This
 * hears of the first write to each file that it is given, which is sooner than a check can, and of each new perf map.
 * Thread-safe.
 */
#pragma once

#include "base/containers/array.h"
#include "base/error.h"

/* Stands for all of them, when the kernel has lost count. */
#define ANY_WATCH (-1)

struct overwrite {
	int watch;
	uint64_t time_ns;
};

struct overwrite_list {
	struct overwrite *items;
	size_t count;
	size_t capacity;
};

struct overwrites;

/* It rings the bell for a new perf map. */
must_check struct symv_error *overwrites_create(int bell, struct overwrites **ret);
void overwrites_destroy(struct overwrites *overwrites);

/* A number above zero, which the file keeps until it is written to; or a negative errno. It keeps no mount busy. */
int overwrites_watch(struct overwrites *overwrites, int fd);
void overwrites_watch_for_perf_maps(struct overwrites *overwrites, int folder);
/* Whether one has been made since the last call. */
bool overwrites_take_new_map(struct overwrites *overwrites);
/* All that have been made since the last call, oldest first. Free the list's items. */
must_check struct symv_error *overwrites_take(struct overwrites *overwrites, struct overwrite_list *ret);
