#include "kernel/names/files.h"

#include <fts.h>

#include "base/containers/map.h"
#include "base/io/text.h"
#include "resolve/capture.h"

typedef ARRAY(const char *) path_list;

/* Files of one module name are chained, newest first. */
struct module_file {
	const char *path;
	uint64_t previous; /* an index, or MAP_ABSENT */
};

struct kernel_files {
	struct symv_store *store;
	const char *vmlinux_dir; /* with its slash; NULL without a vmlinux */

	pthread_mutex_t lock;         /* guards the rest */
	struct intern_table releases; /* those whose folders have been listed */
	struct map newest_by_key;
	ARRAY(struct module_file) modules;
	struct arena arena;
};

struct symv_error *kernel_files_create(struct symv_store *store, const char *vmlinux, struct kernel_files **ret)
{
	struct kernel_files *files = calloc(1, sizeof(*files));
	if (!files)
		return error_no_memory();
	files->store = store;
	*ret = files;
	if (!vmlinux)
		return NULL;
	files->vmlinux_dir = arena_printf(&files->arena, "%.*s./", (int)(path_basename(vmlinux) - vmlinux), vmlinux);
	return files->vmlinux_dir ? NULL : error_no_memory();
}

void kernel_files_destroy(struct kernel_files *files)
{
	if (!files)
		return;
	intern_release(&files->releases);
	map_release(&files->newest_by_key);
	free(files->modules.items);
	arena_release(&files->arena);
	free(files);
}

/* The kernel spells the file a-b.ko as the module a_b. */
static uint64_t module_key(uint32_t release, struct span name)
{
	uint64_t key = release;
	for (size_t i = 0; i < name.size; i++)
		key = hash_pair(key, name.data[i] == '-' ? '_' : name.data[i]);
	return key;
}

/* Empty if the file is no module. */
static struct span module_name_of(const char *file)
{
	static const char *const suffixes[] = { ".ko", ".ko.debug", ".ko.xz", ".ko.zst", ".ko.gz" };
	struct span name = span_of_string(file);
	for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
		if (span_ends_with(name, suffixes[i]))
			return span_head(name, name.size - strlen(suffixes[i]));
	}
	return (struct span){ 0 };
}

static struct symv_error *add_module_file(struct kernel_files *files, uint32_t release, const FTSENT *entry)
{
	struct span name = module_name_of(entry->fts_name);
	if (name.size == 0)
		return NULL;
	uint64_t key = module_key(release, name);
	struct module_file file = {
		.path = arena_string(&files->arena, span_of_string(entry->fts_path)),
		.previous = map_get(&files->newest_by_key, key),
	};
	bool added = file.path && array_append(&files->modules, file) &&
		     map_put(&files->newest_by_key, key, files->modules.count - 1);
	return added ? NULL : error_no_memory();
}

DEFINE_SCOPED(FTS, fts_close)

static struct symv_error *list_folder(struct kernel_files *files, uint32_t release, const char *folder, bool descend)
{
	if (!folder)
		return error_no_memory();
	char *roots[] = { (char *)folder, NULL };
	scoped(fts_close_scoped) FTS *walk =
		fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
	if (!walk)
		return error_no_memory();
	for (FTSENT *entry; (entry = fts_read(walk));) {
		if (entry->fts_info == FTS_D && entry->fts_level > 0 && (!descend || entry->fts_name[0] == '.'))
			fts_set(walk, entry, FTS_SKIP);
		else if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
			TRY(add_module_file(files, release, entry));
	}
	return NULL;
}

static struct symv_error *list_release_under(struct kernel_files *files, uint32_t number, const char *root)
{
	const char *release = intern_string(&files->releases, number);
	return list_folder(files, number, arena_printf(&files->arena, "%s/lib/modules/%s", root, release), true);
}

static struct symv_error *list_beside_vmlinux(struct kernel_files *files, uint32_t release)
{
	const char *build_file = arena_printf(&files->arena, "%smodules.order", files->vmlinux_dir);
	const char *package_root = arena_printf(&files->arena, "%s..", files->vmlinux_dir);
	const char *fedora_modules = arena_printf(&files->arena, "%skernel", files->vmlinux_dir);
	if (!build_file || !package_root)
		return error_no_memory();
	bool is_build_tree = access(build_file, F_OK) == 0;
	TRY(list_folder(files, release, files->vmlinux_dir, is_build_tree));
	if (is_build_tree)
		return NULL;
	TRY(list_folder(files, release, fedora_modules, true));
	return list_release_under(files, release, package_root);
}

/* An empty release lists every release. */
static struct symv_error *list_modules(struct kernel_files *files, uint32_t release)
{
	const struct store *store = files->store->files;
	for (const char *const *dir = store_debug_dirs(store); *dir; dir++) {
		TRY(list_release_under(files, release, *dir));
		TRY(list_folder(files, release, *dir, false));
	}
	if (files->vmlinux_dir)
		TRY(list_beside_vmlinux(files, release));
	for (const char *const *root = store_sysroots(store); *root; root++)
		TRY(list_release_under(files, release, *root));
	return intern_string(&files->releases, release)[0] ? list_release_under(files, release, "") : NULL;
}

static struct symv_error *module_candidates(struct kernel_files *files, const char *module, const char *release,
					    path_list *ret)
{
	size_t listed = files->releases.keys.count;
	uint32_t number = intern(&files->releases, span_of_string(release));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == listed)
		TRY(list_modules(files, number));
	uint64_t next = map_get(&files->newest_by_key, module_key(number, span_of_string(module)));
	for (; next != MAP_ABSENT; next = files->modules.items[next].previous) {
		if (!array_append(ret, NULL))
			return error_no_memory();
		memmove(ret->items + 1, ret->items, (ret->count - 1) * sizeof(*ret->items));
		ret->items[0] = files->modules.items[next].path;
	}
	return NULL;
}

/* The release goes between the two parts. */
struct place {
	const char *before;
	const char *after;
};

static struct symv_error *add_places(struct arena *arena, const char *root, const char *release,
				     const struct place *places, path_list *ret)
{
	for (const struct place *place = places; place->before; place++) {
		if (place->after && !release)
			continue;
		const char *path = arena_printf(arena, "%s%s%s%s", root, place->before, place->after ? release : "",
						place->after ?: "");
		if (!path || !array_append(ret, path))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *vmlinux_candidates(struct kernel_files *files, const char *release, path_list *ret)
{
	static const struct place in_debug_dir[] = {
		{ "/boot/vmlinux-", "" },        /* Debian and Ubuntu */
		{ "/lib/modules/", "/vmlinux" }, /* Fedora */
		{ "/boot/vmlinux-", ".debug" },  /* openSUSE */
		{ "/vmlinux-", "" },
		{ "/vmlinux", NULL },
		{ 0 },
	};
	static const struct place in_root[] = { { "/boot/vmlinux-", "" },
						{ "/lib/modules/", "/build/vmlinux" },
						{ 0 } };
	const struct store *store = files->store->files;
	for (const char *const *dir = store_debug_dirs(store); *dir; dir++)
		TRY(add_places(&files->arena, *dir, release, in_debug_dir, ret));
	for (const char *const *root = store_sysroots(store); *root; root++)
		TRY(add_places(&files->arena, *root, release, in_root, ret));
	return add_places(&files->arena, "", release, in_root, ret);
}

static struct symv_error *list_candidates(struct kernel_files *files, const struct kernel_file_search *search,
					  path_list *ret)
{
	/* The release comes from the input, and must not lead out of the folders that are searched. */
	const char *release = search->release;
	if (release && (strchr(release, '/') || release[0] == '.'))
		release = NULL;
	hold_lock(&files->lock);
	TRY(search->module ? module_candidates(files, search->module, release, ret)
			   : vmlinux_candidates(files, release, ret));
	return array_append(ret, NULL) ? NULL : error_no_memory();
}

static struct symv_error *find_by_name(struct kernel_files *files, const struct kernel_file_search *search,
				       const char *const *candidates, struct found_file *ret)
{
	*ret = (struct found_file){ .reason = SYMV_REASON_NO_OBJECT };
	for (const char *const *path = candidates; *path && !(ret->file.elf && elf_has_dwarf(ret->file.elf)); path++) {
		auto_store_file struct store_file file = { 0 };
		if (access(*path, F_OK) == 0)
			TRY(store_tolerate(files->store->files, store_open_file(files->store->files, *path, &file)));
		bool accepted = file.elf && (!ret->file.elf || elf_has_dwarf(file.elf));
		if (accepted && search->accept)
			TRY(search->accept(search->context, file.elf, &accepted));
		if (accepted) {
			found_file_release(ret);
			*ret = (struct found_file){ .file = store_file_take(&file) };
		}
	}
	return NULL;
}

struct symv_error *kernel_files_find(struct kernel_files *files, const struct kernel_file_search *search,
				     struct found_file *ret)
{
	auto_array path_list candidates = { 0 };
	TRY(list_candidates(files, search, &candidates));
	if (search->build_id.size == 0)
		return find_by_name(files, search, candidates.items, ret);
	struct file_search by_id = {
		.build_id = search->build_id,
		.path = search->module ?: "the kernel",
		.candidates = candidates.items,
		.force = search->force,
	};
	return store_find_debug_file(files->store->files, &by_id, ret);
}

struct symv_error *kernel_open_vmlinux(struct symv_store *store, const char *path, struct store_file *ret)
{
	static const char needed[] =
		"--vmlinux needs the uncompressed ELF file from the kernel's build or debug package, "
		"such as /usr/lib/debug/boot/vmlinux-RELEASE";
	auto_store_file struct store_file file = { 0 };
	struct symv_error *err = store_open_file(store->files, path, &file);
	if (err && symv_error_code(err) == SYMV_ERROR_INVALID && !strstr(symv_error_message(err), "; "))
		return error_remedy(err, "%s", needed);
	if (err)
		return err;
	if (file.elf->type == ET_REL || !elf_section_of_type(file.elf, SHT_SYMTAB))
		return error_new(SYMV_ERROR_INVALID, "%s: %s; %s", path,
				 file.elf->type == ET_REL ? "a module or an object file" : "it has no symbol table",
				 needed);
	*ret = store_file_take(&file);
	return NULL;
}
