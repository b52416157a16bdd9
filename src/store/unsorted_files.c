#include "store/unsorted_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "base/io/file.h"
#include "store/internal.h"

/* The folder can hold anything, and opening a blob may read all of it. */
static struct symv_error *open_elf(const struct store *store, const char *path, struct elf **ret)
{
	auto_close int fd = -1;
	TRY(file_open_regular(AT_FDCWD, path, &fd));
	uint8_t magic[SELFMAG];
	if (pread(fd, magic, sizeof(magic), 0) != sizeof(magic) || !elf_has_magic(span_of(magic, sizeof(magic))))
		return NULL;
	auto_blob struct blob *blob = NULL;
	TRY(blob_from_fd(fd, path, store->access, &blob));
	return elf_create(blob, path, ret);
}

static struct symv_error *add_file(struct store *store, const char *folder, const char *name)
{
	struct unsorted_files *unsorted = &store->unsorted;
	const char *path = arena_printf(&unsorted->arena, "%s/%s", folder, name);
	if (!path)
		return error_no_memory();
	auto_elf struct elf *elf = NULL;
	auto_error struct symv_error *err = open_elf(store, path, &elf);
	if (!elf || !elf->build_id.size)
		return err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY ? take_ptr(err) : NULL;
	struct span id =
		span_of(arena_copy(&unsorted->arena, elf->build_id.data, elf->build_id.size), elf->build_id.size);
	return id.data && array_append(&unsorted->files, (struct unsorted_file){ id, path }) ? NULL : error_no_memory();
}

static struct symv_error *add_folder(struct store *store, const char *folder)
{
	struct dirent **names;
	int count = scandir(folder, &names, NULL, alphasort);
	if (count < 0)
		return errno == ENOMEM ? error_no_memory() : NULL;
	struct symv_error *err = NULL;
	for (int i = 0; i < count; i++) {
		err = err ?: add_file(store, folder, names[i]->d_name);
		free(names[i]);
	}
	free(names);
	return err;
}

struct symv_error *unsorted_files_list(struct store *store)
{
	hold_lock(&store->unsorted.lock);
	for (size_t i = 0; !store->unsorted.listed && i < store->given_debug_dirs; i++)
		TRY(add_folder(store, store->debug_dirs[i]));
	store->unsorted.listed = true;
	return NULL;
}

void unsorted_files_release(struct unsorted_files *unsorted)
{
	free(unsorted->files.items);
	arena_release(&unsorted->arena);
}
