/* What `symvault store` does: adding, listing, removing and exporting. */
#pragma once

#include "store/store.h"

/* Copies the file in, and builds its index. Stores whether it has one. */
must_check struct symv_error *store_add(struct store *store, const struct store_file *file, bool *ret_indexed);

struct stored_file {
	const char *build_id; /* in hex */
	const char *kind;     /* "full", "debug", "symbols" or "stripped" */
	const char *path;
	const char *origin; /* where a file with this build ID last came from; "" if unknown */
	uint64_t size;
	bool indexed;
};

typedef struct symv_error *stored_file_visitor(void *context, const struct stored_file *file);

/* In the order of build IDs. */
must_check struct symv_error *store_list(struct store *store, stored_file_visitor *visit, void *context);
/* Appends the path of the file that has the most names. */
must_check struct symv_error *store_path(struct store *store, struct span build_id, struct buffer *ret);
must_check struct symv_error *store_remove(struct store *store, struct span build_id);

struct collection {
	size_t removed; /* build IDs */
	uint64_t freed;
	uint64_t kept;
};

/* Removes the build IDs that were used longest ago until the rest fit, and what killed writers have left. */
must_check struct symv_error *store_collect(struct store *store, uint64_t max_size, struct collection *ret);

struct export_totals {
	size_t build_ids;
	size_t private_files; /* each has had a warning */
};

enum export_layout {
	LAYOUT_DEBUGINFOD,
	LAYOUT_GDB,
	LAYOUT_PERF,
};

must_check struct symv_error *store_export(struct store *store, enum export_layout layout, const char *dir,
					   struct export_totals *ret);
