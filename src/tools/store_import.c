#include "tools/store_import.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "elf/compression.h"
#include "resolve/capture.h"
#include "resolve/object_files.h"
#include "store/upkeep.h"

static struct symv_error *add(struct symv_store *store, const struct store_file *file, struct import_totals *totals)
{
	bool indexed;
	TRY(store_add(store->files, file, &indexed));
	totals->added++;
	totals->indexed += indexed;
	return NULL;
}

static struct symv_error *add_if_identified(struct symv_store *store, const struct store_file *file,
					    struct import_totals *totals)
{
	if (file->elf && file->elf->build_id.size)
		return add(store, file, totals);
	totals->without_id += file->elf != NULL;
	return NULL;
}

static struct symv_error *import_object(struct symv_store *store, const struct symv_object *object,
					struct import_totals *totals)
{
	auto_object_files struct object_files files = { 0 };
	TRY(object_find_code_file(object, false, &files));
	TRY(add_if_identified(store, &files.code, totals));
	if (!content_present(&object->contents[CONTENT_DEBUG_FILE]))
		return NULL;
	TRY(object_find_debug_file(object, &files));
	return add_if_identified(store, &files.debug, totals);
}

static struct symv_error *import_recording(struct symv_store *store, const char *path, struct import_totals *totals)
{
	auto_capture struct symv_capture *capture = NULL;
	TRY(symv_capture_create(store, &(struct symv_capture_opts){ sizeof(struct symv_capture_opts), path },
				&capture));
	if (symv_capture_damage(capture))
		notice_warn(&store->notices, "%s", symv_capture_damage(capture));
	for (size_t i = 1; i < capture->object_count; i++) {
		const struct object_info *info = capture->objects[i].info;
		if ((info->kind == OBJECT_ELF || info->kind == OBJECT_VDSO) && !info->missed && !info->same_contents_as)
			TRY(import_object(store, &capture->objects[i], totals));
	}
	return NULL;
}

/* By its first bytes, and for a packed file by its name, since unpacking every archive would take long. */
static struct symv_error *check_for_elf(const char *path, bool *ret)
{
	auto_close int fd = -1;
	uint8_t start[EI_NIDENT];
	size_t size;
	TRY(file_open_regular(AT_FDCWD, path, &fd));
	TRY(file_read_at(fd, path, 0, start, sizeof(start), &size));
	const char *name = path_basename(path);
	*ret = elf_has_magic(span_of(start, size)) ||
	       (compression_of(span_of(start, size)) != COMPRESSION_NONE &&
		!span_ends_with(span_of_string(name), ".symv") &&
		(strstr(name, ".ko.") || strstr(name, ".debug.") || strstr(name, "vmlinux")));
	return NULL;
}

static struct symv_error *import_found_file(struct symv_store *store, const char *path, struct import_totals *totals)
{
	bool is_elf = false;
	auto_store_file struct store_file file = { 0 };
	TRY(store_tolerate(store->files, check_for_elf(path, &is_elf)));
	if (is_elf)
		TRY(store_try_file(store->files, path, &file));
	if (is_elf || !span_ends_with(span_of_string(path), ".symv"))
		return add_if_identified(store, &file, totals);
	struct symv_error *err = import_recording(store, path, totals);
	return err && symv_error_code(err) == SYMV_ERROR_OS ? err : store_tolerate(store->files, err);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
	return strcmp((*a)->fts_name, (*b)->fts_name);
}

DEFINE_SCOPED(FTS, fts_close)

/* Links to files are followed, as .build-id folders are made of them. Links to folders are not. */
static struct symv_error *import_folder(struct symv_store *store, const char *path, struct import_totals *totals)
{
	char *roots[] = { (char *)path, NULL };
	scoped(fts_close_scoped) FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
	if (!walk)
		return error_os(errno, "%s", path);
	for (FTSENT *entry; (entry = fts_read(walk));) {
		struct stat status;
		if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR)
			notice_error(&store->notices, error_os(entry->fts_errno, "%s", entry->fts_path));
		else if (stat(entry->fts_path, &status) == 0 && S_ISREG(status.st_mode))
			TRY(import_found_file(store, entry->fts_path, totals));
	}
	return NULL;
}

struct symv_error *store_import(struct symv_store *store, const char *path, struct import_totals *totals)
{
	while_doing(&store->notices, "Storing and indexing");
	struct stat status;
	if (strcmp(path, "-") == 0)
		return import_recording(store, path, totals);
	if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
		return import_folder(store, path, totals);
	bool is_elf;
	TRY(check_for_elf(path, &is_elf));
	if (!is_elf) {
		struct symv_error *err = import_recording(store, path, totals);
		bool wrong_kind = err && symv_error_code(err) == SYMV_ERROR_INVALID && status.st_size;
		return wrong_kind ? error_remedy(err, "it is not an ELF file either") : err;
	}
	auto_store_file struct store_file file = { 0 };
	TRY(store_open_file(store->files, path, &file));
	return add(store, &file, totals);
}
