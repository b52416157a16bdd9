#include "store/upkeep.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "base/io/text.h"
#include "store/id_folder.h"
#include "store/index_file.h"

enum {
	/* No write takes this long, so its writer is dead. */
	ABANDONED_AFTER_SECONDS = 3600
};

static struct symv_error *build_index(struct store *store, const struct store_file *file, bool *ret)
{
	auto_names struct names *names = NULL;
	TRY(store_open_names(store, file, NULL, &names));
	return names_build_index(names, store->threads, ret);
}

struct symv_error *store_add(struct store *store, const struct store_file *file, bool *ret_indexed)
{
	scoped(buffer_release) struct buffer path = { 0 };
	auto_store_file struct store_file copy = { 0 };
	TRY(shelf_add(store, file->elf, &path));
	*ret_indexed = false;
	auto_error struct symv_error *err = store_open_file(store, buffer_string(&path), &copy);
	/* `store gc` in another process can take the copy at any time, and so also now. */
	if (err)
		return symv_error_errno(err) == ENOENT ? NULL : take_ptr(err);
	/* The original is the one to read, since its dwz and dwo files are beside it. Both names share the result. */
	struct store_file original = { file->elf, digest_known(&file->version) ? file->version : copy.version };
	index_file_share(store, &copy, &original);
	TRY(build_index(store, &original, ret_indexed));
	if (*ret_indexed && !index_file_share(store, &original, &copy))
		TRY(build_index(store, &copy, ret_indexed));
	return NULL;
}

static const char *kind_of(const struct shelf_entry *entry)
{
	if (!entry->code)
		return "debug";
	return entry->detail == DETAIL_DWARF ? "full" : entry->detail == DETAIL_SYMBOLS ? "symbols" : "stripped";
}

static struct symv_error *check_indexed(struct store *store, const char *path, bool *ret)
{
	auto_store_file struct store_file file = { 0 };
	TRY(store_try_file(store, path, &file));
	if (!file.elf)
		return NULL;
	auto_blob struct blob *blob = index_file_load(store, &file);
	auto_index struct index *index = NULL;
	struct digest key = index_key_of(&file);
	TRY(index_open(blob, &key, &index));
	*ret = index;
	return NULL;
}

static struct symv_error *list_shelf(struct store *store, struct span id, stored_file_visitor *visit, void *context)
{
	auto_shelf struct shelf shelf = { 0 };
	scoped(buffer_release) struct buffer origin = { 0 };
	TRY(shelf_read(store, id, &shelf));
	shelf_origin(store, id, &origin);
	struct id_text text = id_text_of(id);
	for (size_t i = 0; i < shelf.entries.count; i++) {
		const struct shelf_entry *entry = &shelf.entries.items[i];
		struct stat status;
		if (stat(entry->path, &status))
			continue;
		struct stored_file file = { text.hex, kind_of(entry), entry->path, buffer_string(&origin),
					    (uint64_t)status.st_size };
		TRY(check_indexed(store, entry->path, &file.indexed));
		TRY(visit(context, &file));
	}
	return NULL;
}

struct symv_error *store_list(struct store *store, stored_file_visitor *visit, void *context)
{
	scoped(shelf_list_release) struct shelf_list shelves = { 0 };
	TRY(shelf_list_read(store, &shelves));
	for (size_t i = 0; i < shelves.ids.count; i++)
		TRY(list_shelf(store, shelves.ids.items[i], visit, context));
	return NULL;
}

static struct symv_error *error_absent(const struct store *store, struct span build_id)
{
	return error_new(SYMV_ERROR_INVALID, "%s has no file with build ID %s; 'symvault store list' shows what it has",
			 store->dir ?: "the store", id_text_of(build_id).hex);
}

struct symv_error *store_path(struct store *store, struct span build_id, struct buffer *ret)
{
	auto_shelf struct shelf shelf = { 0 };
	TRY(shelf_read(store, build_id, &shelf));
	if (!shelf.entries.count)
		return error_absent(store, build_id);
	if (shelf_is_mixed(&shelf))
		return error_new(
			SYMV_ERROR_MISMATCH,
			"build ID %s is ambiguous: different programs have it; 'symvault store list' shows them",
			id_text_of(build_id).hex);
	shelf_touch(store, build_id);
	buffer_text(ret, shelf.entries.items[0].path);
	return buffer_check(ret);
}

/* A shelf's folder, never through a link: nothing outside the store may be removed. */
struct open_shelf {
	struct buffer path;
	DIR *folder;
};

static void open_shelf_release(struct open_shelf *shelf)
{
	buffer_release(&shelf->path);
	if (shelf->folder)
		closedir(shelf->folder);
}

static bool open_shelf(const struct store *store, struct span build_id, struct open_shelf *ret)
{
	if (!shelf_path(store, build_id, &ret->path))
		return false;
	auto_close int fd = open(buffer_string(&ret->path), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	ret->folder = fd < 0 ? NULL : fdopendir(fd);
	if (ret->folder)
		take_fd(&fd);
	return ret->folder;
}

/* A wrong --store can lead to folders that look like shelves, as those of git do. */
static struct symv_error *clear_shelf(struct open_shelf *shelf)
{
	for (struct dirent *file; (file = readdir(shelf->folder));)
		if (shelf_owns_name(file->d_name) && unlinkat(dirfd(shelf->folder), file->d_name, 0) &&
		    errno != ENOENT && errno != EISDIR && file->d_type != DT_DIR)
			return error_os(errno, "remove %s/%s", buffer_string(&shelf->path), file->d_name);
	/* This fails if another process has just added a file, which then stays. */
	rmdir(buffer_string(&shelf->path));
	return NULL;
}

struct symv_error *store_remove(struct store *store, struct span build_id)
{
	scoped(open_shelf_release) struct open_shelf shelf = { 0 };
	return open_shelf(store, build_id, &shelf) ? clear_shelf(&shelf) : error_absent(store, build_id);
}

struct usage {
	struct span build_id;
	struct timespec used;
	uint64_t size;
};

static struct usage measure(const struct store *store, struct span build_id, struct collection *collection)
{
	struct usage usage = { build_id };
	scoped(open_shelf_release) struct open_shelf shelf = { 0 };
	struct stat status;
	if (!open_shelf(store, build_id, &shelf) || fstat(dirfd(shelf.folder), &status))
		return usage;
	usage.used = status.st_mtim;
	for (struct dirent *file; (file = readdir(shelf.folder));) {
		if (!shelf_owns_name(file->d_name) ||
		    fstatat(dirfd(shelf.folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		bool abandoned = span_ends_with(span_of_string(file->d_name), ".tmp") &&
				 time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS;
		/* An index counts once for each of its names, so that no way of adding up sizes passes the limit. */
		*(abandoned && unlinkat(dirfd(shelf.folder), file->d_name, 0) == 0 ? &collection->freed
										   : &usage.size) +=
			(uint64_t)status.st_size;
	}
	return usage;
}

static int older_first(const void *left, const void *right)
{
	const struct usage *a = left, *b = right;
	return COMPARE(a->used.tv_sec, b->used.tv_sec) ?: COMPARE(a->used.tv_nsec, b->used.tv_nsec);
}

struct symv_error *store_collect(struct store *store, uint64_t max_size, struct collection *ret)
{
	*ret = (struct collection){ 0 };
	scoped(shelf_list_release) struct shelf_list shelves = { 0 };
	TRY(shelf_list_read(store, &shelves));
	auto_free struct usage *usages = calloc(shelves.ids.count + 1, sizeof(*usages));
	if (!usages)
		return error_no_memory();
	for (size_t i = 0; i < shelves.ids.count; i++) {
		usages[i] = measure(store, shelves.ids.items[i], ret);
		ret->kept += usages[i].size;
	}
	array_sort(usages, shelves.ids.count, sizeof(*usages), older_first);
	for (size_t i = 0; i < shelves.ids.count && ret->kept > max_size; i++) {
		scoped(open_shelf_release) struct open_shelf shelf = { 0 };
		if (open_shelf(store, usages[i].build_id, &shelf))
			TRY(clear_shelf(&shelf));
		ret->removed += usages[i].size > 0;
		ret->freed += usages[i].size;
		ret->kept -= usages[i].size;
	}
	return NULL;
}
