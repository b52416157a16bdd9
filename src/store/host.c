/* Gives an object's names their index, and the files that their debug information refers to. */
#include "base/io/text.h"
#include "store/id_folder.h"
#include "store/index_file.h"

struct host {
	struct store *store;
	char *debug_path; /* without links, since dwz paths are relative to the real file */
	char *code_path;
	struct store_file code;
	struct store_file debug;
	const struct store_file *indexed; /* the debug file, or else the code's */
	struct names *names;              /* which own the host; set once they are listed in the store */
};

static void unlist(struct host *host)
{
	struct store *store = host->store;
	hold_lock(&store->lock);
	for (size_t i = 0; i < store->hosts.count; i++)
		if (store->hosts.items[i] == host)
			store->hosts.items[i] = store->hosts.items[--store->hosts.count];
}

static void host_release(void *context)
{
	struct host *host = context;
	if (host->names)
		unlist(host);
	store_file_release(&host->code);
	store_file_release(&host->debug);
	free(host->debug_path);
	free(host->code_path);
	free(host);
}

struct link_finder {
	const struct host *host;
	const struct dwarf_wanted *wanted;
	struct buffer path;
	struct elf *found;
};

/* Tries FOLDER/NAME followed by the suffix. */
static struct symv_error *try_in(struct link_finder *finder, struct span folder, const char *name, const char *suffix)
{
	if (finder->found)
		return NULL;
	finder->path.size = 0;
	buffer_printf(&finder->path, "%.*s%s%s%s", SPAN_ARGS(folder), folder.size ? "/" : "", name, suffix);
	TRY(buffer_check(&finder->path));
	auto_store_file struct store_file file = { 0 };
	TRY(store_try_file(finder->host->store, buffer_string(&finder->path), &file));
	if (file.elf && dwarf_is_wanted(finder->wanted, file.elf))
		finder->found = take_ptr(file.elf);
	return NULL;
}

static struct span folder_of(const char *path)
{
	return span_of(path, (size_t)(path_basename(path) - path));
}

/* Where a file that has been moved along with the program would be. */
static struct symv_error *try_nearby(struct link_finder *finder, const char *name, const char *suffix)
{
	const struct host *host = finder->host;
	TRY(try_in(finder, folder_of(host->debug_path), name, suffix));
	TRY(try_in(finder, folder_of(host->code_path), name, suffix));
	for (const char **dir = host->store->debug_dirs; *dir; dir++)
		TRY(try_in(finder, span_of_string(*dir), name, suffix));
	return NULL;
}

static struct symv_error *try_recorded_path(struct link_finder *finder, const char *path)
{
	TRY(try_in(finder, span_of(NULL, 0), path, ""));
	for (const char **root = finder->host->store->sysroots; *root; root++)
		TRY(try_in(finder, span_of_string(*root), path, ""));
	return NULL;
}

static struct symv_error *find_by_path(struct link_finder *finder)
{
	const struct dwarf_wanted *wanted = finder->wanted;
	if (wanted->directory && wanted->path[0] != '/') {
		scoped(buffer_release) struct buffer joined = { 0 };
		buffer_printf(&joined, "%s/%s", wanted->directory, wanted->path);
		TRY(buffer_check(&joined));
		TRY(try_recorded_path(finder, buffer_string(&joined)));
	}
	TRY(wanted->path[0] == '/' ? try_recorded_path(finder, wanted->path) : try_nearby(finder, wanted->path, ""));
	const char *in_dwz_folder = strstr(wanted->path, "/.dwz/");
	if (in_dwz_folder)
		TRY(try_nearby(finder, in_dwz_folder + 1, ""));
	return try_nearby(finder, path_basename(wanted->path), "");
}

static struct symv_error *find_package(struct link_finder *finder)
{
	TRY(try_nearby(finder, path_basename(finder->host->code_path), ".dwp"));
	return try_nearby(finder, path_basename(finder->host->debug_path), ".dwp");
}

static struct symv_error *find_supplement_by_id(struct link_finder *finder)
{
	auto_found_file struct found_file found = { 0 };
	struct file_search search = { .build_id = finder->wanted->id, .path = finder->wanted->path };
	TRY(store_find_debug_file(finder->host->store, &search, &found));
	if (found.file.elf && dwarf_is_wanted(finder->wanted, found.file.elf))
		finder->found = take_ptr(found.file.elf);
	return NULL;
}

static struct symv_error *find_file(void *context, const struct dwarf_wanted *wanted, struct elf **ret)
{
	struct link_finder finder = { .host = context, .wanted = wanted };
	struct symv_error *err = wanted->path ? find_by_path(&finder) : find_package(&finder);
	if (!err && !finder.found && wanted->kind == DWARF_FILE_SUPPLEMENT)
		err = find_supplement_by_id(&finder);
	buffer_release(&finder.path);
	*ret = finder.found;
	return err;
}

static struct blob *load_index(void *context)
{
	struct host *host = context;
	struct blob *blob = index_file_load(host->store, host->indexed);
	if (blob)
		id_folder_touch(host->store, index_id_folder_of(host->indexed));
	return blob;
}

static bool save_index(void *context, const struct span *pieces, size_t count)
{
	struct host *host = context;
	auto_error struct symv_error *err = index_file_save(host->store, host->indexed, pieces, count);
	return !err;
}

static char *real_path_of(const struct elf *elf)
{
	return realpath(elf->name, NULL) ?: strdup(elf->name);
}

static bool is_file(const struct store_file *file, const char *path, const struct digest *version)
{
	return file->elf && digest_equal(&file->version, version) && strcmp(file->elf->name, path) == 0;
}

struct elf *store_file_in_use(struct store *store, const char *path, const struct digest *version)
{
	hold_lock(&store->lock);
	for (size_t i = 0; i < store->hosts.count; i++) {
		const struct host *host = store->hosts.items[i];
		if (is_file(&host->code, path, version) || is_file(&host->debug, path, version))
			return elf_ref(is_file(&host->code, path, version) ? host->code.elf : host->debug.elf);
	}
	return NULL;
}

/* A version can rest on a file's times alone, so the index's key is compared too. */
static bool same_file(const struct store_file *a, const struct store_file *b)
{
	if (!a->elf || !b->elf || a->elf == b->elf)
		return a->elf == b->elf;
	if (!digest_known(&a->version) || !digest_equal(&a->version, &b->version))
		return false;
	struct digest a_key = index_key_of(a), b_key = index_key_of(b);
	return digest_equal(&a_key, &b_key);
}

static struct names *names_in_use(const struct store *store, const struct store_file *code,
				  const struct store_file *debug)
{
	for (size_t i = 0; i < store->hosts.count; i++) {
		const struct host *host = store->hosts.items[i];
		if (same_file(&host->code, code) && same_file(&host->debug, debug) && names_try_ref(host->names))
			return host->names;
	}
	return NULL;
}

static struct symv_error *create_listed(struct store *store, const struct store_file *code,
					const struct store_file *debug, struct names **ret)
{
	struct host *host = array_reserve(&store->hosts, store->hosts.count + 1) ? malloc(sizeof(*host)) : NULL;
	if (!host)
		return error_no_memory();
	*host = (struct host){ store,
			       real_path_of(debug->elf ?: code->elf),
			       real_path_of(code->elf ?: debug->elf),
			       store_file_ref(code),
			       store_file_ref(debug),
			       debug->elf ? &host->debug : &host->code };
	if (!host->debug_path || !host->code_path) {
		host_release(host);
		return error_no_memory();
	}
	struct names_host callbacks = { store->notices, find_file, host_release, host };
	if (digest_known(&host->indexed->version))
		callbacks.index = (struct index_slot){ index_key_of(host->indexed), load_index, save_index, host };
	TRY(names_create(code->elf, debug->elf, &callbacks, ret));
	host->names = *ret;
	store->hosts.items[store->hosts.count++] = host;
	return NULL;
}

struct symv_error *store_open_names(struct store *store, const struct store_file *code, const struct store_file *debug,
				    struct names **ret)
{
	static const struct store_file none;
	code = code ?: &none;
	debug = debug ?: &none;
	if (!code->elf && !debug->elf)
		return error_new(SYMV_ERROR_INVALID, "no file to take names from");
	hold_lock(&store->lock);
	*ret = names_in_use(store, code, debug);
	return *ret ? NULL : create_listed(store, code, debug, ret);
}
