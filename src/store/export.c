/* Copies the store's files out, in the layouts that other tools read. */
#include <errno.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "store/id_folder.h"
#include "store/upkeep.h"

struct export
{
	struct store *store;
	enum export_layout layout;
	const char *dir;
	struct arena arena;
	struct buffer origin; /* of the files in hand */
	struct export_totals totals;
};

/* FOLDER/NAME; nothing if there is no source. */
static struct symv_error *copy_out(struct export *export, const char *source, const char *folder, const char *name)
{
	if (!source)
		return NULL;
	const char *path = folder && name ? arena_printf(&export->arena, "%s/%s", folder, name) : NULL;
	if (!path)
		return error_no_memory();
	auto_blob struct blob *blob = NULL;
	struct stat status;
	TRY(blob_open(source, export->store->access, &blob));
	struct write_manner manner = {
		.is_public = stat(source, &status) == 0 && file_is_public(&status),
		.care = WRITE_QUICKLY,
		.owner = OWNER_INVOKER,
	};
	TRY(file_make_dirs(folder, 0777, manner.owner));
	struct span bytes = blob_bytes(blob);
	TRY(write_whole_file(path, &bytes, 1, manner));
	if (stat(path, &status) == 0 && !file_is_public(&status)) {
		notice_warn(export->store->notices, "%s is left private%s%s", path,
			    export->origin.size ? "; it came from " : "", buffer_string(&export->origin));
		export->totals.private_files++;
	}
	return NULL;
}

/* perf has a folder for each file, and a link to it by build ID. */
static struct symv_error *export_for_perf(struct export *export, struct span build_id, const char *code,
					  const char *debug)
{
	struct arena *arena = &export->arena;
	struct id_text id = id_text_of(build_id);
	/* The origin can come from a capture, and must not lead out of the folder. */
	const char *name = buffer_string(&export->origin);
	name += strspn(name, "/");
	if (!*name || *name == '.' || strstr(name, "/.."))
		name = "unnamed";
	const char *folder = arena_printf(arena, "%s/%s/%s", export->dir, name, id.hex);
	TRY(copy_out(export, code, folder, strcmp(name, "[vdso]") == 0 ? "vdso" : "elf"));
	TRY(copy_out(export, debug, folder, "debug"));

	const char *links = arena_printf(arena, "%s/.build-id/%.2s", export->dir, id.hex);
	const char *link = links ? arena_printf(arena, "%s/%s", links, id.hex + 2) : NULL;
	const char *target = arena_printf(arena, "../../%s/%s", name, id.hex);
	if (!link || !target)
		return error_no_memory();
	TRY(file_make_dirs(links, 0777, OWNER_INVOKER));
	struct stat status;
	if (lstat(link, &status) == 0 && S_ISLNK(status.st_mode))
		unlink(link);
	return symlink(target, link) ? error_os(errno, "create %s", link) : NULL;
}

static struct symv_error *export_files(struct export *export, struct span build_id, const char *code, const char *debug)
{
	struct arena *arena = &export->arena;
	struct id_text id = id_text_of(build_id);
	if (export->layout == LAYOUT_PERF)
		return export_for_perf(export, build_id, code, debug);
	if (export->layout == LAYOUT_GDB) {
		const char *folder = arena_printf(arena, "%s/.build-id/%.2s", export->dir, id.hex);
		TRY(copy_out(export, code, folder, id.hex + 2));
		return copy_out(export, debug, folder, arena_printf(arena, "%s.debug", id.hex + 2));
	}
	const char *folder = arena_printf(arena, "%s/buildid/%s", export->dir, id.hex);
	TRY(copy_out(export, code, folder, "executable"));
	return copy_out(export, debug, folder, "debuginfo");
}

static struct symv_error *export_id_folder(struct export *export, struct span build_id)
{
	auto_id_folder struct id_folder id_folder = { 0 };
	TRY(id_folder_read(export->store, build_id, &id_folder));
	/* One byte of build ID leaves no name for the file in a .build-id folder. */
	if (!id_folder.entries.count || (build_id.size == 1 && export->layout != LAYOUT_DEBUGINFOD))
		return NULL;
	if (id_folder_is_mixed(&id_folder)) {
		notice_warn(export->store->notices, "build ID %s is left out: different programs have it",
			    id_text_of(build_id).hex);
		return NULL;
	}
	const struct id_folder_entry *best = &id_folder.entries.items[0];
	const char *code = NULL;
	for (size_t i = 0; i < id_folder.entries.count && !code; i++)
		if (id_folder.entries.items[i].code)
			code = id_folder.entries.items[i].path;
	export->totals.build_ids++;
	export->origin.size = 0;
	id_folder_origin(export->store, build_id, &export->origin);
	return export_files(export, build_id, code, best->detail > DETAIL_STRIPPED ? best->path : NULL);
}

struct symv_error *store_export(struct store *store, enum export_layout layout, const char *dir,
				struct export_totals *ret)
{
	scoped(id_folder_list_release) struct id_folder_list id_folders = { 0 };
	TRY(id_folder_list_read(store, &id_folders));
	TRY(file_make_dirs(dir, 0777, OWNER_INVOKER));
	struct export export = { store, layout, dir };
	struct symv_error *err = NULL;
	for (size_t i = 0; i < id_folders.ids.count && !err; i++) {
		err = export_id_folder(&export, id_folders.ids.items[i]);
		arena_release(&export.arena);
		notice_progress(store->notices, "Exporting", err ? id_folders.ids.count : i + 1, id_folders.ids.count);
	}
	buffer_release(&export.origin);
	*ret = export.totals;
	return err;
}
