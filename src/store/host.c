/* Gives an object's names their index, and the files that their debug information refers to. */
#include "base/text.h"
#include "store/index_file.h"
#include "store/shelf.h"

struct host {
	struct store *store;
	char *debug_path; /* without links, since dwz paths are relative to the real file */
	char *code_path;
	struct store_file indexed; /* the names hold the reference */
};

static void host_release(void *context)
{
	struct host *host = context;
	free(host->debug_path);
	free(host->code_path);
	free(host);
}

struct hunt {
	const struct host *host;
	const struct dwarf_wanted *wanted;
	struct buffer path;
	struct elf *found;
};

/* Tries FOLDER/NAME followed by the suffix. */
static struct symv_error *try_in(struct hunt *hunt, struct span folder, const char *name, const char *suffix)
{
	if (hunt->found)
		return NULL;
	hunt->path.size = 0;
	buffer_printf(&hunt->path, "%.*s%s%s%s", SPAN_ARGS(folder), folder.size ? "/" : "", name, suffix);
	TRY(buffer_check(&hunt->path));
	auto_store_file struct store_file file = { 0 };
	TRY(store_try_file(hunt->host->store, buffer_string(&hunt->path), &file));
	if (file.elf && dwarf_is_wanted(hunt->wanted, file.elf))
		hunt->found = take_ptr(file.elf);
	return NULL;
}

static struct span folder_of(const char *path)
{
	return span_of(path, (size_t)(path_basename(path) - path));
}

/* Where a file that has been moved along with the program would be. */
static struct symv_error *try_nearby(struct hunt *hunt, const char *name, const char *suffix)
{
	const struct host *host = hunt->host;
	TRY(try_in(hunt, folder_of(host->debug_path), name, suffix));
	TRY(try_in(hunt, folder_of(host->code_path), name, suffix));
	for (const char **dir = host->store->debug_dirs; *dir; dir++)
		TRY(try_in(hunt, span_of_string(*dir), name, suffix));
	return NULL;
}

static struct symv_error *try_recorded_path(struct hunt *hunt, const char *path)
{
	TRY(try_in(hunt, span_of(NULL, 0), path, ""));
	for (const char **root = hunt->host->store->sysroots; *root; root++)
		TRY(try_in(hunt, span_of_string(*root), path, ""));
	return NULL;
}

static struct symv_error *find_by_path(struct hunt *hunt)
{
	const struct dwarf_wanted *wanted = hunt->wanted;
	if (wanted->directory && wanted->path[0] != '/') {
		scoped(buffer_release) struct buffer joined = { 0 };
		buffer_printf(&joined, "%s/%s", wanted->directory, wanted->path);
		TRY(buffer_check(&joined));
		TRY(try_recorded_path(hunt, buffer_string(&joined)));
	}
	TRY(wanted->path[0] == '/' ? try_recorded_path(hunt, wanted->path) : try_nearby(hunt, wanted->path, ""));
	const char *in_dwz_folder = strstr(wanted->path, "/.dwz/");
	if (in_dwz_folder)
		TRY(try_nearby(hunt, in_dwz_folder + 1, ""));
	return try_nearby(hunt, path_basename(wanted->path), "");
}

static struct symv_error *find_package(struct hunt *hunt)
{
	TRY(try_nearby(hunt, path_basename(hunt->host->code_path), ".dwp"));
	return try_nearby(hunt, path_basename(hunt->host->debug_path), ".dwp");
}

static struct symv_error *find_supplement_by_id(struct hunt *hunt)
{
	auto_found_file struct found_file found = { 0 };
	struct file_search search = { .build_id = hunt->wanted->id, .path = hunt->wanted->path };
	TRY(store_find_debug_file(hunt->host->store, &search, &found));
	if (found.file.elf && dwarf_is_wanted(hunt->wanted, found.file.elf))
		hunt->found = take_ptr(found.file.elf);
	return NULL;
}

static struct symv_error *find_file(void *context, const struct dwarf_wanted *wanted, struct elf **ret)
{
	struct hunt hunt = { .host = context, .wanted = wanted };
	struct symv_error *err = wanted->path ? find_by_path(&hunt) : find_package(&hunt);
	if (!err && !hunt.found && wanted->kind == DWARF_FILE_SUPPLEMENT)
		err = find_supplement_by_id(&hunt);
	buffer_release(&hunt.path);
	*ret = hunt.found;
	return err;
}

static struct blob *load_index(void *context)
{
	struct host *host = context;
	struct blob *blob = index_file_load(host->store, &host->indexed);
	if (blob)
		shelf_touch(host->store, index_shelf_of(&host->indexed));
	return blob;
}

static bool save_index(void *context, struct span bytes)
{
	struct host *host = context;
	auto_error struct symv_error *err = index_file_save(host->store, &host->indexed, bytes);
	return !err;
}

static char *real_path_of(const struct elf *elf)
{
	return realpath(elf->name, NULL) ?: strdup(elf->name);
}

struct symv_error *store_open_names(struct store *store, const struct store_file *code, const struct store_file *debug,
				    struct names **ret)
{
	struct elf *code_elf = code ? code->elf : NULL, *debug_elf = debug ? debug->elf : NULL;
	if (!code_elf && !debug_elf)
		return error_new(SYMV_ERROR_INVALID, "no file to take names from");
	struct host *host = calloc(1, sizeof(*host));
	if (!host)
		return error_no_memory();
	*host = (struct host){ store, real_path_of(debug_elf ?: code_elf), real_path_of(code_elf ?: debug_elf),
			       debug_elf ? *debug : *code };
	if (!host->debug_path || !host->code_path) {
		host_release(host);
		return error_no_memory();
	}
	struct names_host callbacks = { store->notices, find_file, host_release, host };
	if (digest_known(&host->indexed.version))
		callbacks.index = (struct index_slot){ index_key_of(&host->indexed), load_index, save_index, host };
	return names_create(code_elf, debug_elf, &callbacks, ret);
}
