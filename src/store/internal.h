/* What the files of this folder share. */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "base/containers/intern.h"
#include "store/store.h"
#include "store/unsorted_files.h"

struct store {
	struct arena arena;
	const char *dir;        /* NULL without a home to put it in */
	const char *perf_cache; /* ~/.debug, or NULL */
	const char **debug_dirs;
	size_t given_debug_dirs; /* how many of them, from the first, the user named */
	struct unsorted_files unsorted;
	const char **sysroots;
	struct notices *notices;
	enum blob_access access;
	unsigned int threads;
	struct debuginfod *debuginfod; /* NULL unless the user has named servers */
	pthread_mutex_t lock;
	ARRAY(struct host *) hosts;   /* of the names that are in use, under the lock */
	struct intern_table warnings; /* those that were given, under the lock */
};

/* A longer build ID makes no file name, so such a file is found by path alone. */
#define BUILD_ID_NAME_LIMIT 120

struct id_text {
	char hex[2 * BUILD_ID_NAME_LIMIT + 1];
};

/* Cut at the limit. */
struct id_text id_text_of(struct span build_id);

static inline bool id_can_name_file(struct span build_id)
{
	return build_id.size && build_id.size <= BUILD_ID_NAME_LIMIT;
}

/* How much a file says about names; more is better. */
enum detail {
	DETAIL_STRIPPED,
	DETAIL_SYMBOLS,
	DETAIL_DWARF,
};

/* NULL for a variable that is unset or empty. */
const char *environment_value(const char *name);

/* A new reference to this version of the file at this path, if names in use have it open; else NULL. */
struct elf *store_file_in_use(struct store *store, const char *path, const struct digest *version);

/* Says each thing once, however many recordings run into it. */
printf_like(2, 3) void store_warn(struct store *store, const char *format, ...);

enum detail detail_of(const struct elf *elf);
