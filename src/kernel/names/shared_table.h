/* An object's symbols, ready for lookups. Every capture of one boot has the same megabytes of them, so they are shared.
 */
#pragma once

#include <stdatomic.h>

#include "kernel/format/table.h"
#include "kernel/names/sources.h"

struct shared_table {
	atomic_size_t references;
	struct digest digest; /* of the lines, if they can be shared */
	struct kernel_symbols symbols;
	pthread_mutex_t lock; /* for calls on the table */
	struct kallsyms_table table;
};

/* The latest few. All zeros is empty. */
struct table_cache {
	pthread_mutex_t lock;
	struct shared_table *tables[4];
	size_t added;
};

must_check struct symv_error *shared_table_get(const struct symv_object *object, struct shared_table **ret);
void shared_table_unref(struct shared_table *table);
void table_cache_release(struct table_cache *cache);
