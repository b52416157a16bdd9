/* The ELF files that lie directly in the user's debug folders, under any name. The folders are listed once. */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "base/error.h"

struct store;

struct unsorted_file {
	struct span build_id;
	const char *path;
};

struct unsorted_files {
	pthread_mutex_t lock;
	bool listed; /* from then on, nothing changes */
	ARRAY(struct unsorted_file) files;
	struct arena arena;
};

/* Fills the store's list on the first call. Only a lack of memory is an error. */
must_check struct symv_error *unsorted_files_list(struct store *store);
void unsorted_files_release(struct unsorted_files *unsorted);
