/* Fetching files from the servers in DEBUGINFOD_URLS, through libdebuginfod. Thread-safe; fetches run side by side. */
#pragma once

#include "store/internal.h"

enum fetch_kind {
	FETCH_DEBUG_FILE,
	FETCH_CODE_FILE,
	FETCH_SOURCE_FILE,
};

/* Gives NULL if no server is named. Loads nothing yet. */
must_check struct symv_error *debuginfod_create(struct notices *notices, struct debuginfod **ret);
void debuginfod_destroy(struct debuginfod *debuginfod);

/* A file with this build ID, which is also kept in the store if that can be written; or no file. */
must_check struct symv_error *debuginfod_fetch(struct store *store, struct span build_id, enum fetch_kind kind,
					       struct store_file *ret);
/* Leaves `ret_fd` alone if no server has the source file at this path for the build ID. */
must_check struct symv_error *debuginfod_fetch_source(struct store *store, struct span build_id, const char *path,
						      int *ret_fd);
