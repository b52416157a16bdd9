/*
 * Finding, fetching and keeping ELF files by build ID. Thread-safe.
 *
 * search.c looks in each place in turn: the store's own folders (id_folder.h), the user's (unsorted_files.h), and the
 * servers (debuginfod.h). host.c gives an object's names their index (index_file.h) and linked files. upkeep.c and
 * export.c serve `symvault store`.
 */
#pragma once

#include <sys/stat.h>

#include "base/notices.h"
#include "model/object.h"
#include "symbols/names.h"

struct store;

/* Copies the options, and writes no file. `notices` must outlive the store. */
must_check struct symv_error *store_create(const struct symv_store_opts *opts, struct notices *notices,
					   struct store **ret);
void store_destroy(struct store *store);
DEFINE_SCOPED(struct store, store_destroy)
#define auto_store scoped(store_destroy_scoped)

/* Both are NULL-terminated. The folders for debug files end with /usr/lib/debug, in each sysroot and then here. */
const char *const *store_debug_dirs(const struct store *store);
const char *const *store_sysroots(const struct store *store);

/* An open ELF file, whose path is elf->name. All zeros is no file. */
struct store_file {
	struct elf *elf;
	/* Changes whenever the bytes may have, and so picks the index. Zero means that it has none. */
	struct digest version;
	bool is_public; /* others may read it, and so its copy and its index */
};

void store_file_release(struct store_file *file);
#define auto_store_file scoped(store_file_release)

static inline struct store_file store_file_ref(const struct store_file *file)
{
	return (struct store_file){ elf_ref(file->elf), file->version, file->is_public };
}

static inline struct store_file store_file_take(struct store_file *file)
{
	return (struct store_file){ take_ptr(file->elf), file->version, file->is_public };
}

/* Opens an ELF file, which may be packed with xz, zstd or gzip as modules are. It checks no identity. */
must_check struct symv_error *store_open_file(struct store *store, const char *path, struct store_file *ret);
must_check struct symv_error *store_open_fd(struct store *store, int fd, const char *path, struct store_file *ret);
/* Leaves `ret` empty for a file that is not there, and also, with a warning, for one that cannot be used. */
must_check struct symv_error *store_try_file(struct store *store, const char *path, struct store_file *ret);
/* Warns of anything but a lack of memory, which it returns. */
must_check struct symv_error *store_tolerate(struct store *store, struct symv_error *err);

/* What is known of the file that is looked for. The rest is zero. */
struct file_search {
	struct span build_id;
	struct digest code_digest;
	struct digest content_digest;
	const struct object_info *mapped; /* whose file offsets the file must turn into addresses */
	const char *path;       /* where the code was mapped from: for messages, and for a debuglink beside it */
	const struct elf *code; /* in a search for a debug file: the file that it must describe */
	/* NULL-terminated. They are tried first; one that is missing is passed over. */
	const char *const *candidates;
	bool force;        /* when nothing matches, take a file of another build from where the right one belongs */
	bool matches_only; /* pass over files of other builds without a word, even with `force` */
};

struct found_file {
	struct store_file file;
	/* Without a file: no-object, id-mismatch or ambiguous. The last two have been warned about. */
	enum symv_reason reason;
	bool forced;
	bool id_is_shared; /* without a file: one was seen that has the build ID, but other code */
};

void found_file_release(struct found_file *found);
#define auto_found_file scoped(found_file_release)

/*
 * The file with the most to say, be it a separate debug file or one that was never stripped. It looks in the store, the
 * debug folders, perf's ~/.debug, where a debuglink points, and debuginfod. Only a lack of memory is an error.
 */
must_check struct symv_error *store_find_debug_file(struct store *store, const struct file_search *search,
						    struct found_file *ret);
/* A file that holds the code itself, from this machine alone. */
must_check struct symv_error *store_find_code_file(struct store *store, const struct file_search *search,
						   struct found_file *ret);
/* The same from debuginfod, if the user has set DEBUGINFOD_URLS. */
must_check struct symv_error *store_fetch_code_file(struct store *store, const struct file_search *search,
						    struct found_file *ret);

/*
 * Either may be NULL or no file. The names find their own dwz, dwo and dwp files, and their index. All who ask for the
 * same files share them, so that many recordings of one program cost one reading of it.
 */
must_check struct symv_error *store_open_names(struct store *store, const struct store_file *code,
					       const struct store_file *debug, struct names **ret);

/* "PATH has build ID X, but WHAT has Y; ..." */
void store_warn_mismatch(struct store *store, const struct elf *file, const struct file_search *search);
/* Whether a file is the one that is looked for, as far as the search's IDs and digests can tell. */
must_check struct symv_error *file_search_matches(const struct file_search *search, const struct elf *file, bool *ret);
