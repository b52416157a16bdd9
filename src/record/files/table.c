#include "base/time.h"
#include "record/checks/page_hashes.h"
#include "record/files/entry.h"
#include "stack/unwind.h"

#define COPIER_LIMIT 3 /* each holds some megabytes while it compresses */
#define HANG_NS (3 * NS_PER_SECOND)
#define FINISH_STEP_NS (20 * NS_PER_MS)
#define WHOLE_FILE UINT64_MAX

/* It has no padding. */
struct version_key {
	struct file_key key;
	struct file_version version;
	uint64_t mapped_offset; /* which matters only for a library inside another file */
};

struct contents_key {
	struct digest digest;
	uint32_t kind;
};

/* The place of the key's value, which is NULL for a new key. It lasts until the next call. NULL without memory. */
static void **slot_for(struct pointer_table *table, const void *key, size_t size)
{
	if (!array_reserve(&table->values, table->values.count + 1))
		return NULL;
	uint32_t number = intern(&table->keys, span_of(key, size));
	if (number == table->values.count)
		table->values.items[table->values.count++] = NULL;
	return number == INTERN_NONE ? NULL : &table->values.items[number];
}

static void pointer_table_release(struct pointer_table *table)
{
	intern_release(&table->keys);
	free(table->values.items);
}

struct symv_error *file_table_create(const struct file_table_options *options, struct file_table **ret)
{
	struct file_table *table = calloc(1, sizeof(*table));
	if (!table)
		return error_no_memory();
	table->options = *options;
	table->readers = (struct pool){ "symv-read", POOL_THREAD_LIMIT };
	table->copiers = (struct pool){ "symv-copy", COPIER_LIMIT };
	struct symv_error *err = pool_start(&table->readers) ?: pool_start(&table->copiers);
	if (err)
		file_table_destroy(table);
	else
		*ret = table;
	return err;
}

void file_table_destroy(struct file_table *table)
{
	if (!table)
		return;
	pool_stop(&table->readers);
	pool_stop(&table->copiers);
	for (size_t i = 0; i < table->tables_of_image.values.count; i++)
		if (table->tables_of_image.values.items[i])
			unwind_tables_destroy(table->tables_of_image.values.items[i]);
	for (size_t i = 0; i < table->entries.count; i++)
		page_hashes_destroy(table->entries.items[i]->file.hashes);
	pointer_table_release(&table->entry_of_version);
	pointer_table_release(&table->entry_of_contents);
	pointer_table_release(&table->tables_of_image);
	symv_error_destroy(first_error_take(&table->failure));
	free(table->entries.items);
	arena_release(&table->arena);
	free(table);
}

static struct file_entry *add_entry(struct file_table *table, enum object_kind kind, object_id id, struct span name)
{
	struct file_entry *entry = arena_array(&table->arena, 1, sizeof(*entry));
	if (!entry)
		return NULL;
	entry->file.id = id ?: event_new_object_id(table->options.sink);
	entry->file.found_ns = monotonic_ns();
	table->progress_ns = entry->file.found_ns;
	entry->kind = kind;
	entry->file.name = arena_string(&table->arena, name);
	return entry->file.name && array_append(&table->entries, entry) ? entry : NULL;
}

struct file_entry *file_entry_create(struct file_table *table, enum object_kind kind, object_id id, struct span name)
{
	hold_lock(&table->lock);
	return add_entry(table, kind, id, name);
}

void file_entry_miss(struct file_table *table, struct file_entry *entry, enum symv_reason reason, const char *why)
{
	struct object_info info = { entry->kind, entry->file.name, .key = entry->file.key, .missed = reason,
				    .missed_detail = why };
	first_error_keep(&table->failure, event_emit_object(table->options.sink, entry->file.id, &info));
}

static uint64_t offset_in_key(const struct live_mapping *mapping)
{
	return mapping->shared || live_mapping_kind(mapping) == LIVE_MAPPING_VDSO ? 0 : mapping->offset;
}

static bool can_serve(const struct file_entry *entry, uint64_t mapped_offset)
{
	const struct tracked_file *file = &entry->file;
	return entry->mapped_offset == mapped_offset || (file->settled && entry->is_whole_file);
}

/* Gives the entry for this state of the file, and says whether it is a new one. */
static struct file_entry *enter(struct file_table *table, enum object_kind kind, const struct live_mapping *mapping,
				const struct live_file *file, bool *ret_is_new)
{
	struct version_key key = { mapping->key, file->version, WHOLE_FILE };
	uint64_t mapped_offset = offset_in_key(mapping);
	hold_lock(&table->lock);
	void **slot = slot_for(&table->entry_of_version, &key, sizeof(key));
	struct file_entry *entry = slot ? *slot : NULL;
	if (entry && !entry->is_provisional && !can_serve(entry, mapped_offset)) {
		key.mapped_offset = mapped_offset;
		slot = slot_for(&table->entry_of_version, &key, sizeof(key));
		entry = slot ? *slot : NULL;
	}
	*ret_is_new = slot && (!entry || entry->is_provisional);
	if (!*ret_is_new)
		return entry;
	entry = *slot = add_entry(table, kind, OBJECT_NONE, live_mapping_name(mapping));
	if (entry) {
		entry->file.key = mapping->key;
		entry->mapped_offset = mapped_offset;
		entry->is_provisional = file->handle >= 0 && !mapping->shared && live_file_is_fresh(file);
	}
	return entry;
}

const struct tracked_file *file_table_miss(struct file_table *table, const struct live_mapping *mapping,
					   const char *why)
{
	/* One object stands for all of a file's mappings that fail for one reason. No real version looks like this. */
	struct live_file reason = { .handle = -1, .version.inode = hash_bytes(span_of_string(why)) };
	bool is_new;
	struct file_entry *entry = enter(table, OBJECT_ELF, mapping, &reason, &is_new);
	if (entry && is_new) {
		file_entry_miss(table, entry, SYMV_REASON_NO_OBJECT, why);
		file_entry_end(entry);
	}
	return entry ? &entry->file : NULL;
}

static const struct tracked_file *find_vdso(struct file_table *table, const struct live_file_search *search)
{
	const struct live_mapping *mapping = search->mapping;
	/* Another ABI's is read from each process, since nothing short of its bytes tells which ABI that is. */
	struct live_file image = { .handle = -1, .version.size = mapping->size };
	bool is_new = true;
	struct file_entry *entry = live_vdso_is_ours(mapping) ? enter(table, OBJECT_VDSO, mapping, &image, &is_new)
							      : file_entry_create(table, OBJECT_VDSO, OBJECT_NONE,
										  live_mapping_name(mapping));
	if (entry && is_new)
		file_intake_vdso(table, entry, search);
	return entry ? &entry->file : NULL;
}

const struct tracked_file *file_table_recall(struct file_table *table, const struct live_mapping *mapping,
					     uint64_t mapped_ns)
{
	struct version_key key = { mapping->key, .mapped_offset = WHOLE_FILE };
	if (live_mapping_kind(mapping) == LIVE_MAPPING_VDSO && live_vdso_is_ours(mapping))
		key.version.size = mapping->size;
	else if (live_mapping_kind(mapping) != LIVE_MAPPING_FILE ||
		 !live_file_from_cache(mapping, mapped_ns, &key.version))
		return NULL;
	hold_lock(&table->lock);
	void **slot = slot_for(&table->entry_of_version, &key, sizeof(key));
	const struct file_entry *entry = slot ? *slot : NULL;
	return entry && !entry->is_provisional && can_serve(entry, offset_in_key(mapping)) ? &entry->file : NULL;
}

const struct tracked_file *file_table_find(struct file_table *table, const struct live_file_search *search)
{
	if (live_mapping_kind(search->mapping) == LIVE_MAPPING_VDSO)
		return find_vdso(table, search);
	scoped(live_file_release) struct live_file file = LIVE_FILE_NONE;
	auto_error struct symv_error *miss = live_file_find(search, &file);
	if (miss)
		return file_table_miss(table, search->mapping, symv_error_message(miss));
	bool is_new;
	struct file_entry *entry = enter(table, OBJECT_ELF, search->mapping, &file, &is_new);
	if (entry && is_new)
		file_intake_start(table, entry, search, &file);
	return entry ? &entry->file : NULL;
}

const struct tracked_file *file_table_successor(struct file_table *table, const struct tracked_file *file)
{
	struct file_entry *entry = container_of(file, struct file_entry, file);
	hold_lock(&table->lock);
	if (!entry->successor) {
		entry->successor = add_entry(table, entry->kind, OBJECT_NONE, span_of_string(entry->file.name));
		if (!entry->successor)
			return NULL;
		entry->successor->file.is_overwritten = true;
		file_entry_end(entry->successor);
		struct object_info changed = { .kind = OBJECT_ELF,
					       .name = entry->file.name,
					       .missed = SYMV_REASON_CODE_CHANGED };
		first_error_keep(&table->failure,
				 event_emit_object(table->options.sink, entry->successor->file.id, &changed));
	}
	return &entry->successor->file;
}

void file_table_note_use(struct file_table *table, const struct tracked_file *successor)
{
	struct file_entry *entry = container_of(successor, struct file_entry, file);
	if (!entry->is_used)
		file_entry_miss(table, entry, SYMV_REASON_CODE_CHANGED,
				"it was overwritten while it was mapped; replace files by renaming");
	entry->is_used = true;
}

const struct file_entry *file_table_claim(struct file_table *table, struct file_entry *entry,
					  const struct digest *digest, enum content_kind kind)
{
	hold_lock(&table->lock);
	void **slot = slot_for(&table->entry_of_contents, &(struct contents_key){ *digest, kind },
			       sizeof(struct contents_key));
	if (slot && !*slot)
		*slot = entry;
	return slot ? *slot : entry;
}

void file_table_unclaim(struct file_table *table, const struct digest *digest, enum content_kind kind)
{
	hold_lock(&table->lock);
	void **slot = slot_for(&table->entry_of_contents, &(struct contents_key){ *digest, kind },
			       sizeof(struct contents_key));
	if (slot)
		*slot = NULL;
}

struct unwind_tables *file_table_unwind_tables(struct file_table *table, const struct live_image *image)
{
	if (!table->options.with_unwind_tables)
		return NULL;
	auto_unwind_tables struct unwind_tables *tables = NULL;
	auto_error struct symv_error *err = unwind_tables_create(image->sparse, "the file", &tables);
	hold_lock(&table->lock);
	void **slot = slot_for(&table->tables_of_image, &image->digest, sizeof(image->digest));
	if (slot && !*slot)
		*slot = take_ptr(tables);
	return slot ? *slot : NULL;
}

struct symv_error *file_table_tend(struct file_table *table)
{
	pool_tend(&table->readers);
	pool_tend(&table->copiers);
	return first_error_take(&table->failure);
}

static void give_up(struct file_table *table)
{
	hold_lock(&table->lock);
	for (size_t i = 0; i < table->entries.count; i++)
		if (!table->entries.items[i]->is_done)
			file_entry_miss(table, table->entries.items[i], SYMV_REASON_NO_OBJECT,
					"its filesystem did not answer");
}

bool file_table_finish(struct file_table *table)
{
	/* Readers start copies, so they are asked first. */
	while (!pool_wait(&table->readers, monotonic_ns() + FINISH_STEP_NS) ||
	       !pool_wait(&table->copiers, monotonic_ns() + FINISH_STEP_NS)) {
		if (table->options.outbox && outbox_is_writing(table->options.outbox))
			table->progress_ns = monotonic_ns();
		if (monotonic_ns() > table->progress_ns + HANG_NS) {
			give_up(table);
			return false;
		}
	}
	return true;
}
