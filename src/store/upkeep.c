#include "store/upkeep.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <time.h>

#include "base/io/text.h"
#include "base/threads/parallel.h"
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

struct addition {
	struct store *store;
	const struct store_file *file;
	struct buffer *path;
};

static struct symv_error *copy_or_index(void *context, size_t step, __attribute__((unused)) unsigned int thread)
{
	const struct addition *addition = context;
	bool is_indexed;
	return step ? build_index(addition->store, addition->file, &is_indexed)
		    : id_folder_add(addition->store, addition->file, addition->path);
}

/* The copy mostly waits for the disk, so a new build's index is made meanwhile. */
static struct symv_error *copy_in(struct store *store, const struct store_file *file, struct buffer *ret_path)
{
	auto_id_folder struct id_folder known = { 0 };
	TRY(id_folder_read(store, file->elf->build_id, &known));
	bool is_new = id_can_name_file(file->elf->build_id) && !known.entries.count && digest_known(&file->version);
	struct symv_error *err = parallel_for(store->threads, is_new ? 2 : 1, copy_or_index,
					      &(struct addition){ store, file, ret_path });
	if (err && is_new)
		index_file_remove(store, file);
	return err;
}

struct symv_error *store_add(struct store *store, const struct store_file *file, bool *ret_indexed)
{
	scoped(buffer_release) struct buffer path = { 0 };
	auto_store_file struct store_file copy = { 0 };
	TRY(copy_in(store, file, &path));
	*ret_indexed = false;
	auto_error struct symv_error *err = store_open_file(store, buffer_string(&path), &copy);
	/* `store gc` in another process can take the copy at any time, and so also now. */
	if (err)
		return symv_error_errno(err) == ENOENT ? NULL : take_ptr(err);
	/* The original is the one to read, since its dwz and dwo files are beside it. Both names share the result. */
	struct store_file original = { file->elf, digest_known(&file->version) ? file->version : copy.version,
				       file->is_public };
	index_file_share(store, &copy, &original);
	TRY(build_index(store, &original, ret_indexed));
	if (*ret_indexed && !index_file_share(store, &original, &copy))
		TRY(build_index(store, &copy, ret_indexed));
	return NULL;
}

static const char *kind_of(const struct id_folder_entry *entry)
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
	TRY(index_open(blob, &key, &index, NULL));
	*ret = index;
	return NULL;
}

static struct symv_error *list_id_folder(struct store *store, struct span id, stored_file_visitor *visit, void *context)
{
	auto_id_folder struct id_folder id_folder = { 0 };
	scoped(buffer_release) struct buffer origin = { 0 };
	TRY(id_folder_read(store, id, &id_folder));
	id_folder_origin(store, id, &origin);
	struct id_text text = id_text_of(id);
	for (size_t i = 0; i < id_folder.entries.count; i++) {
		const struct id_folder_entry *entry = &id_folder.entries.items[i];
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
	scoped(id_folder_list_release) struct id_folder_list id_folders = { 0 };
	TRY(id_folder_list_read(store, &id_folders));
	for (size_t i = 0; i < id_folders.ids.count; i++)
		TRY(list_id_folder(store, id_folders.ids.items[i], visit, context));
	return NULL;
}

static struct symv_error *error_absent(const struct store *store, struct span build_id)
{
	return error_new(SYMV_ERROR_INVALID, "%s has no file with build ID %s; 'symvault store list' shows what it has",
			 store->dir ?: "the store", id_text_of(build_id).hex);
}

struct symv_error *store_path(struct store *store, struct span build_id, struct buffer *ret)
{
	auto_id_folder struct id_folder id_folder = { 0 };
	TRY(id_folder_read(store, build_id, &id_folder));
	if (!id_folder.entries.count)
		return error_absent(store, build_id);
	if (id_folder_is_mixed(&id_folder))
		return error_new(
			SYMV_ERROR_MISMATCH,
			"build ID %s is ambiguous: different programs have it; 'symvault store list' shows them",
			id_text_of(build_id).hex);
	id_folder_touch(store, build_id);
	buffer_text(ret, id_folder.entries.items[0].path);
	return buffer_check(ret);
}

/* Opens an ID folder, but never through a link: nothing outside the store may be removed. */
struct open_id_folder {
	struct buffer path;
	DIR *folder;
};

static void open_id_folder_release(struct open_id_folder *id_folder)
{
	buffer_release(&id_folder->path);
	if (id_folder->folder)
		closedir(id_folder->folder);
}

static bool open_id_folder(const struct store *store, struct span build_id, struct open_id_folder *ret)
{
	if (!id_folder_path(store, build_id, &ret->path))
		return false;
	auto_close int fd = open(buffer_string(&ret->path), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	ret->folder = fd < 0 ? NULL : fdopendir(fd);
	if (ret->folder)
		take_fd(&fd);
	return ret->folder;
}

/* A wrong --store can lead to folders that look like ID folders, as those of git do. */
static struct symv_error *clear_id_folder(struct open_id_folder *id_folder)
{
	for (struct dirent *file; (file = readdir(id_folder->folder));)
		if (id_folder_owns_name(file->d_name) && unlinkat(dirfd(id_folder->folder), file->d_name, 0) &&
		    errno != ENOENT && errno != EISDIR && file->d_type != DT_DIR)
			return error_os(errno, "remove %s/%s", buffer_string(&id_folder->path), file->d_name);
	/* This fails if another process has just added a file, which then stays. */
	rmdir(buffer_string(&id_folder->path));
	return NULL;
}

struct symv_error *store_remove(struct store *store, struct span build_id)
{
	scoped(open_id_folder_release) struct open_id_folder id_folder = { 0 };
	return open_id_folder(store, build_id, &id_folder) ? clear_id_folder(&id_folder)
							   : error_absent(store, build_id);
}

struct usage {
	struct span build_id;
	struct timespec used;
	uint64_t size;
};

static struct usage measure(const struct store *store, struct span build_id, struct collection *collection)
{
	struct usage usage = { build_id };
	scoped(open_id_folder_release) struct open_id_folder id_folder = { 0 };
	struct stat status;
	if (!open_id_folder(store, build_id, &id_folder) || fstat(dirfd(id_folder.folder), &status))
		return usage;
	usage.used = status.st_mtim;
	for (struct dirent *file; (file = readdir(id_folder.folder));) {
		if (!id_folder_owns_name(file->d_name) ||
		    fstatat(dirfd(id_folder.folder), file->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		bool abandoned = span_ends_with(span_of_string(file->d_name), ".tmp") &&
				 time(NULL) - status.st_mtime > ABANDONED_AFTER_SECONDS;
		/* An index counts once for each of its names, so that no way of adding up sizes passes the limit. */
		*(abandoned && unlinkat(dirfd(id_folder.folder), file->d_name, 0) == 0 ? &collection->freed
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
	scoped(id_folder_list_release) struct id_folder_list id_folders = { 0 };
	TRY(id_folder_list_read(store, &id_folders));
	auto_free struct usage *usages = calloc(id_folders.ids.count + 1, sizeof(*usages));
	if (!usages)
		return error_no_memory();
	for (size_t i = 0; i < id_folders.ids.count; i++) {
		usages[i] = measure(store, id_folders.ids.items[i], ret);
		ret->kept += usages[i].size;
	}
	array_sort(usages, id_folders.ids.count, sizeof(*usages), older_first);
	for (size_t i = 0; i < id_folders.ids.count && ret->kept > max_size; i++) {
		scoped(open_id_folder_release) struct open_id_folder id_folder = { 0 };
		if (open_id_folder(store, usages[i].build_id, &id_folder))
			TRY(clear_id_folder(&id_folder));
		ret->removed += usages[i].size > 0;
		ret->freed += usages[i].size;
		ret->kept -= usages[i].size;
	}
	return NULL;
}
