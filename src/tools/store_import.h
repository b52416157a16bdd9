/* Adds files, folders and recordings to the store. */
#pragma once

#include "base/error.h"

struct import_totals {
	size_t added;
	size_t indexed;
	size_t without_id; /* ELF files in folders and recordings that were passed over */
};

/* In a folder or a recording, a damaged file is a warning and files of other kinds are passed over. */
must_check struct symv_error *store_import(struct symv_store *store, const char *path, struct import_totals *totals);
