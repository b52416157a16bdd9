/* Finding the file that a process's frame names. */
#include <glob.h>

#include "log/dialects/scan.h"
#include "log/user/user.h"
#include "store/store.h"

void log_user_release(struct log_user *user)
{
	for (size_t i = 0; i < user->files.count; i++) {
		lookup_release(&user->files.items[i].lookup);
		symv_capture_destroy(user->files.items[i].capture);
		elf_unref(user->files.items[i].elf);
	}
	free(user->files.items);
	intern_release(&user->paths);
}

static struct symv_error *open_file(struct log_sources *sources, const char *path, struct log_file *ret)
{
	auto_blob struct blob *blob = NULL;
	TRY(blob_open(path, sources->store->access, &blob));
	TRY(elf_create(blob, path, &ret->elf));
	struct symv_capture_opts opts = { .size = sizeof(opts),
					  .elf = path,
					  .flags = sources->force ? SYMV_CAPTURE_FORCE : 0 };
	TRY(symv_capture_create(sources->store, &opts, &ret->capture));
	ret->lookup.capture = ret->capture;
	return NULL;
}

/* NULL if there is no such ELF file. The pointer lasts until the next call. */
static struct symv_error *file_at(struct log_user *user, const char *path, struct log_file **ret)
{
	*ret = NULL;
	if (access(path, F_OK) != 0)
		return NULL;
	uint32_t number = intern(&user->paths, span_of_string(path));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == user->files.count) {
		if (!array_append(&user->files, (struct log_file){ 0 }))
			return error_no_memory();
		TRY(store_tolerate(user->sources->store->files,
				   open_file(user->sources, path, &user->files.items[number])));
	}
	*ret = user->files.items[number].capture ? &user->files.items[number] : NULL;
	return NULL;
}

/* The paths that the frame's file may have here. */
struct places {
	ARRAY(const char *) paths; /* NULL-terminated */
	struct arena arena;
};

static void places_release(struct places *places)
{
	free(places->paths.items);
	arena_release(&places->arena);
}

static bool add_place(struct places *places, const char *root, const char *folder, struct span name)
{
	const char *path = arena_printf(&places->arena, "%s%s%.*s", root, folder, SPAN_ARGS(name));
	return path && array_append(&places->paths, path);
}

/* The kernel gives a file's name alone, and so does glibc for a program that was found through PATH. */
static bool add_usual_places(struct places *places, const char *root, struct span name)
{
	static const char *const folders[] = { "/usr/bin/", "/usr/sbin/", "/usr/local/bin/", "/usr/lib64/",
					       "/usr/lib/" };
	bool added = true;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		added = added && add_place(places, root, folders[i], name);
	const char *pattern = arena_printf(&places->arena, "%s/usr/lib/*-linux-*/", root);
	scoped(globfree) glob_t multiarch = { 0 };
	added = added && pattern && glob(pattern, 0, NULL, &multiarch) != GLOB_NOSPACE;
	for (size_t i = 0; i < multiarch.gl_pathc; i++)
		added = added && add_place(places, "", multiarch.gl_pathv[i], name);
	return added;
}

static struct symv_error *list_places(const struct log_sources *sources, struct span name, struct places *ret)
{
	bool has_folder = name.size && memchr(name.data, '/', name.size), added = true;
	for (const char *const *root = store_sysroots(sources->store->files); *root; root++)
		added = added && (has_folder ? add_place(ret, *root, "/", name) : add_usual_places(ret, *root, name));
	added = added && add_place(ret, "", "", name) && (has_folder || add_usual_places(ret, "", name));
	return added && array_append(&ret->paths, NULL) ? NULL : error_no_memory();
}

/* The file of -e, if the frame is in it. */
static struct symv_error *given_file(struct log_user *user, const struct log_frame *frame, struct log_file **ret)
{
	const char *given = user->sources->capture->opts.elf;
	*ret = NULL;
	if (!given)
		return NULL;
	TRY(file_at(user, given, ret));
	struct log_build_id id = log_build_id_parse(frame->build_id);
	bool same_name = span_is(file_name_of(frame->object), path_basename(given));
	bool same_id = *ret && span_equal(span_of(id.bytes, id.size), (*ret)->elf->build_id);
	if (id.size ? !same_id && !(same_name && user->sources->force) : !same_name)
		*ret = NULL;
	return NULL;
}

static struct symv_error *file_with_id(struct log_user *user, const struct log_frame *frame, struct span build_id,
				       struct log_file **ret)
{
	scoped(places_release) struct places places = { 0 };
	TRY(list_places(user->sources, frame->object, &places));
	struct store *store = user->sources->store->files;
	const char *key = arena_printf(&places.arena, "%c%.*s", '\n', SPAN_ARGS(frame->build_id));
	struct file_search search = {
		.build_id = build_id,
		.path = arena_printf(&places.arena, "the log's %.*s", SPAN_ARGS(frame->object)),
		.candidates = places.paths.items,
		.force = user->sources->force,
	};
	uint32_t number = key && search.path ? intern(&user->paths, span_of_string(key)) : INTERN_NONE;
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number == user->files.count) {
		if (!array_append(&user->files, (struct log_file){ 0 }))
			return error_no_memory();
		auto_found_file struct found_file found = { 0 };
		TRY(store_find_debug_file(store, &search, &found));
		if (found.reason == SYMV_REASON_NO_OBJECT)
			TRY(store_find_code_file(store, &search, &found));
		if (found.file.elf)
			TRY(store_tolerate(store,
					   open_file(user->sources, found.file.elf->name, &user->files.items[number])));
		else if (found.reason == SYMV_REASON_NO_OBJECT)
			log_warn(user->sources,
				 "no file with build ID %.*s was found for %.*s; add it with symvault store add",
				 SPAN_ARGS(frame->build_id), SPAN_ARGS(frame->object));
	}
	*ret = user->files.items[number].capture ? &user->files.items[number] : NULL;
	return NULL;
}

/* Nothing but its path ties such a file to the log, so it takes --force, and its answers say so. */
static struct symv_error *file_by_path(struct log_user *user, const struct log_frame *frame, struct log_answer *answer,
				       struct log_file **ret)
{
	struct log_sources *sources = user->sources;
	scoped(places_release) struct places places = { 0 };
	TRY(list_places(sources, frame->object, &places));
	for (const char **path = places.paths.items; *path && !*ret; path++)
		TRY(file_at(user, *path, ret));
	if (!*ret) {
		log_warn(sources, "%.*s was not found; name it with -e, or give --sysroot or --with",
			 SPAN_ARGS(frame->object));
	} else if (!sources->force) {
		log_warn(sources,
			 "%s is unverified, since nothing but its path ties it to the log; if it is the file that ran, "
			 "name it with -e or use --force",
			 (*ret)->elf->name);
		/* Those very bytes at that very offset are no chance, and they name nothing. */
		answer->findings.pc_follows =
			!frame->symbol.size && log_is_signal_return((*ret)->elf, (elf_vaddr){ frame->offset });
		*ret = NULL;
	}
	return NULL;
}

struct symv_error *log_find_file(struct log_user *user, const struct log_frame *frame, struct log_answer *answer,
				 struct log_file **ret)
{
	struct log_build_id id = log_build_id_parse(frame->build_id);
	TRY(given_file(user, frame, ret));
	if (*ret)
		return NULL;
	if (id.size)
		return file_with_id(user, frame, span_of(id.bytes, id.size), ret);
	answer->doubt = "unverified";
	return file_by_path(user, frame, answer, ret);
}
