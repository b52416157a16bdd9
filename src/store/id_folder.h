/*
 * An ID folder is the store's folder for one build ID. A file's name says all that a search needs to know of it, and a
 * file appears only by a rename, so that processes share the store without locks. docs/store.md has the layout.
 */
#pragma once

#include "base/containers/array.h"
#include "base/io/privacy.h"
#include "store/internal.h"

/* Below the store's folder. */
#define ID_FOLDERS "objects"

struct id_folder_entry {
	const char *path;
	uint64_t code;      /* from the digest of its code; zero in a separate debug file */
	uint64_t functions; /* a digest of its function symbols; zero without any */
	enum detail detail;
};

/* The entries with the most detail come first. */
struct id_folder {
	ARRAY(struct id_folder_entry) entries;
	struct arena arena;
};

void id_folder_release(struct id_folder *id_folder);
#define auto_id_folder scoped(id_folder_release)

/* Appends the folder's path. False if there can be none. */
bool id_folder_path(const struct store *store, struct span build_id, struct buffer *ret);
bool path_is_in_id_folder(const struct store *store, const char *path);
/* Whether the store makes files of this name. */
bool id_folder_owns_name(const char *name);
/* Empty if there is no such ID folder. */
must_check struct symv_error *id_folder_read(const struct store *store, struct span build_id, struct id_folder *ret);
/* Tells `store gc` that it is in use. */
void id_folder_touch(const struct store *store, struct span build_id);
/* Copies the file in, unless it is there. Appends the copy's path. */
must_check struct symv_error *id_folder_add(struct store *store, const struct store_file *file, struct buffer *ret);
/* Appends where its code came from, or else its debug file, if that is known. */
void id_folder_origin(const struct store *store, struct span build_id, struct buffer *ret);

enum write_care {
	WRITE_QUICKLY,
	WRITE_DURABLY, /* so that a power cut cannot leave the name on a file of zeros */
};

struct write_manner {
	bool is_public;
	enum write_care care;
	enum file_owner owner;
};

must_check struct symv_error *write_whole_file(const char *path, const struct span *pieces, size_t count,
					       struct write_manner manner);
/* Makes the folder, and then replaces a file in it. */
must_check struct symv_error *id_folder_write(struct store *store, struct span build_id, const char *name,
					      const struct span *pieces, size_t count, bool is_public,
					      enum write_care care);

/* Of where the code is in the file. */
uint64_t digest_of_code_offsets(const struct elf *elf);
/* Zero for a digest that is not known. */
uint64_t id_folder_code_of(const struct digest *code_digest);
/* Whether it holds different programs, despite their one build ID. */
bool id_folder_is_mixed(const struct id_folder *id_folder);

struct id_folder_list {
	ARRAY(struct span) ids; /* ascending */
	struct arena arena;
};

void id_folder_list_release(struct id_folder_list *list);
must_check struct symv_error *id_folder_list_read(const struct store *store, struct id_folder_list *ret);
