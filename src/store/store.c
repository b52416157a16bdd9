#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "base/threads/parallel.h"
#include "base/time.h"
#include "elf/compression.h"
#include "identity/version.h"
#include "store/debuginfod.h"
#include "store/id_folder.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

const char *environment_value(const char *name)
{
	const char *value = secure_getenv(name);
	return value && *value ? value : NULL;
}

/* Leaves `*ret` alone if it is set already, or if there is no `base`. */
static bool default_path(struct arena *arena, const char *base, const char *suffix, const char **ret)
{
	return *ret || !base || (*ret = arena_printf(arena, "%s%s", base, suffix));
}

static bool choose_folders(struct store *store, const char *dir)
{
	struct arena *arena = &store->arena;
	const char *home = environment_value("HOME");
	return default_path(arena, dir && *dir ? dir : environment_value("SYMVAULT_STORE"), "", &store->dir) &&
	       default_path(arena, environment_value("XDG_CACHE_HOME"), "/symvault", &store->dir) &&
	       default_path(arena, home, "/.cache/symvault", &store->dir) &&
	       default_path(arena, environment_value("PERF_BUILDID_DIR"), "", &store->perf_cache) &&
	       default_path(arena, home, "/.debug", &store->perf_cache);
}

static size_t count_strings(const char *const *list)
{
	size_t count = 0;
	while (list && list[count])
		count++;
	return count;
}

static bool copy_search_paths(struct store *store, const struct symv_store_opts *opts)
{
	struct arena *arena = &store->arena;
	size_t dirs = count_strings(opts->debug_dirs), roots = count_strings(opts->sysroots);
	store->debug_dirs = arena_array(arena, dirs + roots + 2, sizeof(char *));
	store->sysroots = arena_array(arena, roots + 1, sizeof(char *));
	if (!store->debug_dirs || !store->sysroots)
		return false;
	for (size_t i = 0; i < dirs; i++)
		if (!default_path(arena, opts->debug_dirs[i], "", &store->debug_dirs[i]))
			return false;
	for (size_t i = 0; i < roots; i++)
		if (!default_path(arena, opts->sysroots[i], "", &store->sysroots[i]) ||
		    !default_path(arena, opts->sysroots[i], SYSTEM_DEBUG_DIR, &store->debug_dirs[dirs + i]))
			return false;
	store->given_debug_dirs = dirs;
	store->debug_dirs[dirs + roots] = SYSTEM_DEBUG_DIR;
	return true;
}

/* A mistyped folder would otherwise show only as names that are missing. */
static void warn_of_missing_folders(struct store *store, const char *const *folders, const char *role)
{
	for (size_t i = 0; i < count_strings(folders); i++) {
		struct stat status;
		int errnum = stat(folders[i], &status) ? errno : S_ISDIR(status.st_mode) ? 0 : ENOTDIR;
		if (errnum)
			notice_error(store->notices, error_os(errnum, "%s %s is passed over", role, folders[i]));
	}
}

struct symv_error *store_create(const struct symv_store_opts *opts, struct notices *notices, struct store **ret)
{
	auto_store struct store *store = calloc(1, sizeof(*store));
	if (!store || !choose_folders(store, opts->dir) || !copy_search_paths(store, opts))
		return error_no_memory();
	store->notices = notices;
	store->access = opts->flags & SYMV_STORE_READ_FILES ? BLOB_READ : BLOB_MAP;
	store->threads = opts->threads ?: parallel_cpu_count();
	warn_of_missing_folders(store, opts->debug_dirs, "the debug folder");
	warn_of_missing_folders(store, opts->sysroots, "the sysroot");
	TRY(debuginfod_create(notices, &store->debuginfod));
	*ret = take_ptr(store);
	return NULL;
}

void store_destroy(struct store *store)
{
	if (!store)
		return;
	debuginfod_destroy(store->debuginfod);
	unsorted_files_release(&store->unsorted);
	intern_release(&store->warnings);
	free(store->hosts.items);
	arena_release(&store->arena);
	free(store);
}

const char *const *store_debug_dirs(const struct store *store)
{
	return store->debug_dirs;
}

const char *const *store_sysroots(const struct store *store)
{
	return store->sysroots;
}

struct id_text id_text_of(struct span build_id)
{
	struct id_text text;
	text_format_hex_bytes(span_head(build_id, BUILD_ID_NAME_LIMIT), text.hex);
	return text;
}

enum detail detail_of(const struct elf *elf)
{
	/* What dwz shares can be strings alone. */
	if (elf_has_dwarf(elf) || (!elf->segment_count && elf_section_named(elf, ".debug_str")))
		return DETAIL_DWARF;
	return elf_section_has_bytes(elf_section_of_type(elf, SHT_SYMTAB)) ? DETAIL_SYMBOLS : DETAIL_STRIPPED;
}

void store_file_release(struct store_file *file)
{
	elf_unref(take_ptr(file->elf));
}

void found_file_release(struct found_file *found)
{
	store_file_release(&found->file);
}

/* Leaves alone what does not unpack to an ELF file, so that the message is about the file as it is. */
static struct symv_error *unpack(const char *path, struct blob **blob)
{
	if (compression_of(blob_bytes(*blob)) == COMPRESSION_NONE)
		return NULL;
	auto_blob struct blob *unpacked = NULL;
	struct symv_error *err = inflate_file(blob_bytes(*blob), &unpacked);
	if (err)
		return error_context(err, "%s", path);
	if (elf_has_magic(blob_bytes(unpacked))) {
		blob_unref(*blob);
		*blob = take_ptr(unpacked);
	}
	return NULL;
}

struct symv_error *store_open_fd(struct store *store, int fd, const char *path, struct store_file *ret)
{
	struct stat status;
	if (fstat(fd, &status))
		return error_os(errno, "%s", path);
	uint64_t changed_ns = (uint64_t)status.st_ctim.tv_sec * NS_PER_SECOND + (uint64_t)status.st_ctim.tv_nsec;
	/* The store's own copies are never written in place. */
	bool by_status = path_is_in_id_folder(store, path) || change_time_vouches(changed_ns);
	ret->version = version_of_status(&status);
	ret->is_public = file_is_public(&status);
	ret->elf = by_status ? store_file_in_use(store, path, &ret->version) : NULL;
	if (ret->elf)
		return NULL;
	auto_blob struct blob *blob = NULL;
	TRY(blob_from_fd(fd, path, store->access, &blob));
	TRY(unpack(path, &blob));
	TRY(elf_create(blob, path, &ret->elf));
	if (!by_status)
		ret->version = elf_has_dwarf(ret->elf) ? digest_of(ret->elf->bytes) : (struct digest){ 0 };
	return NULL;
}

struct symv_error *store_open_file(struct store *store, const char *path, struct store_file *ret)
{
	auto_close int fd = -1;
	TRY(file_open_regular(AT_FDCWD, path, &fd));
	return store_open_fd(store, fd, path, ret);
}

static bool is_new_warning(struct store *store, const char *message)
{
	hold_lock(&store->lock);
	size_t count = store->warnings.keys.count;
	return intern(&store->warnings, span_of_string(message)) >= count;
}

void store_warn(struct store *store, const char *format, ...)
{
	char message[2 * PATH_MAX];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	if (is_new_warning(store, message))
		notice_warn(store->notices, "%s", message);
}

struct symv_error *store_tolerate(struct store *store, struct symv_error *err)
{
	if (err && symv_error_code(err) == SYMV_ERROR_NO_MEMORY)
		return err;
	if (err)
		store_warn(store, "%s", symv_error_message(err));
	symv_error_destroy(err);
	return NULL;
}

struct symv_error *store_try_file(struct store *store, const char *path, struct store_file *ret)
{
	struct stat status;
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return NULL;
	return store_tolerate(store, store_open_file(store, path, ret));
}
