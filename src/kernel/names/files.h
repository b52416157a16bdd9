/* Finding the debug files of a kernel and its modules where distributions put them. Thread-safe. */
#pragma once

#include "store/store.h"

struct kernel_files;
struct symv_store;

/* Modules are also looked for beside `vmlinux`, a path that may be NULL. Touches no file. */
must_check struct symv_error *kernel_files_create(struct symv_store *store, const char *vmlinux,
						  struct kernel_files **ret);
void kernel_files_destroy(struct kernel_files *files);

/* What is not known is zero. */
struct kernel_file_search {
	const char *module; /* NULL for the vmlinux */
	const char *release;
	struct span build_id;
	bool force;
	/* Without a build ID: whether a file of the right name is the right one. NULL accepts any. */
	struct symv_error *(*accept)(void *context, const struct elf *candidate, bool *ret);
	void *context;
};

must_check struct symv_error *kernel_files_find(struct kernel_files *files, const struct kernel_file_search *search,
						struct found_file *ret);

/* The file of --vmlinux. If it is a boot image or a module, the error says which file is needed. */
must_check struct symv_error *kernel_open_vmlinux(struct symv_store *store, const char *path, struct store_file *ret);
