#include "kernel/names/shared_table.h"

#include "resolve/capture.h"

void shared_table_unref(struct shared_table *table)
{
	if (!table || atomic_fetch_sub(&table->references, 1) > 1)
		return;
	kallsyms_table_release(&table->table);
	blob_unref(table->symbols.lines);
	free(table);
}

void table_cache_release(struct table_cache *cache)
{
	for (size_t i = 0; i < ARRAY_SIZE(cache->tables); i++)
		shared_table_unref(cache->tables[i]);
}

static struct shared_table *find_cached(struct table_cache *cache, const struct object_info *info)
{
	hold_lock(&cache->lock);
	for (size_t i = 0; i < ARRAY_SIZE(cache->tables); i++) {
		struct shared_table *table = cache->tables[i];
		if (table && digest_equal(&table->digest, &info->content_digest) && table->symbols.base == info->base &&
		    table->symbols.size == info->size) {
			table->references++;
			return table;
		}
	}
	return NULL;
}

/* Under the digest that the lines really have: a capture's word for it could rename another's frames. */
static void add_to_cache(struct table_cache *cache, struct shared_table *table)
{
	table->digest = blob_digest(table->symbols.lines);
	table->references++;
	hold_lock(&cache->lock);
	struct shared_table **place = &cache->tables[cache->added++ % ARRAY_SIZE(cache->tables)];
	shared_table_unref(*place);
	*place = table;
}

struct symv_error *shared_table_get(const struct symv_object *object, struct shared_table **ret)
{
	struct table_cache *cache = &object->capture->store->kernel_tables;
	bool can_share = object->contents[CONTENT_SYMBOLS].source && digest_known(&object->info->content_digest);
	*ret = can_share ? find_cached(cache, object->info) : NULL;
	if (*ret)
		return NULL;
	struct shared_table *table = *ret = calloc(1, sizeof(*table));
	if (!table)
		return error_no_memory();
	table->references = 1;
	const struct kernel_symbols *symbols = &table->symbols;
	TRY(kernel_sources_symbols(object->capture->kernel, object, &table->symbols));
	table->table = (struct kallsyms_table){ .lines = blob_bytes(symbols->lines),
						.end = symbols->base + symbols->size,
						.sorted = symbols->sorted };
	if (can_share && symbols->lines)
		add_to_cache(cache, table);
	return NULL;
}
