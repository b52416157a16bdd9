#include "resolve/object_files.h"

#include <fcntl.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "identity/identity.h"
#include "identity/version.h"
#include "resolve/capture.h"

enum {
	/* BPF stack maps and old perf pad a shorter build ID to this size with zeros. */
	PADDED_ID_SIZE = 20,
};

struct file_finder {
	const struct symv_object *object;
	struct store *store;
	struct file_search search;
	struct object_files *files;
};

void object_files_release(struct object_files *files)
{
	store_file_release(&files->code);
	store_file_release(&files->debug);
}

/* The sizes that linkers make are 8, 16 and 20 bytes. */
static struct span without_padding(struct span id)
{
	size_t used = id.size;
	while (id.size == PADDED_ID_SIZE && used && id.data[used - 1] == 0)
		used--;
	return span_head(id, !used || used > 16 ? id.size : used > 8 ? 16 : 8);
}

static struct file_finder start_finding(const struct symv_object *object, struct object_files *files)
{
	const struct object_info *info = object->info;
	struct file_search search = {
		.build_id = info->build_id,
		.code_digest = info->code_digest,
		.content_digest = info->content_digest,
		.mapped = info->kind == OBJECT_GIVEN_ELF ? NULL : info,
		.path = info->name,
		.force = object->capture->opts.flags & SYMV_CAPTURE_FORCE,
	};
	return (struct file_finder){ object, object->capture->store->files, search, files };
}

static void take_code(struct file_finder *finder, struct store_file *file, enum symv_evidence evidence)
{
	finder->files->code = store_file_take(file);
	finder->files->evidence = evidence;
	finder->files->reason = SYMV_REASON_NONE;
}

/* Keeps the first reason that says more than "no-object". */
static void note_reason(struct file_finder *finder, enum symv_reason reason)
{
	if (!finder->files->reason || finder->files->reason == SYMV_REASON_NO_OBJECT)
		finder->files->reason = reason;
}

/*
 * A recording is not taken at its word, or it could leave an index for another's file. Hashing a live process's large
 * file would take longer than a lookup, so there its inode and date stand in.
 */
static struct digest version_of_contents(const struct symv_object *object, const struct blob *contents)
{
	const struct object_info *info = object->info;
	if (object->capture->opts.live_pid && digest_known(&info->content_digest))
		return info->content_digest;
	if (!object->capture->opts.live_pid || !change_time_vouches(info->changed_ns))
		return blob_digest(contents);
	const uint64_t fields[] = { info->key.major, info->key.minor, info->key.inode, info->changed_ns, info->size };
	return digest_of(span_of(fields, sizeof(fields)));
}

static struct symv_error *open_contents(const struct symv_object *object, enum content_kind kind,
					struct store_file *ret)
{
	auto_blob struct blob *blob = NULL;
	TRY(content_load(&object->contents[kind], kind, &blob));
	if (blob && kind == CONTENT_FILE)
		ret->version = version_of_contents(object, blob);
	struct stat recording;
	const char *path = object->capture->opts.path;
	ret->is_public = path && stat(path, &recording) == 0 && file_is_public(&recording);
	return blob ? elf_create_lenient(blob, object->label ?: "a captured file", &ret->elf) : NULL;
}

static struct symv_error *try_contents(struct file_finder *finder)
{
	const struct symv_object *object = finder->object;
	auto_store_file struct store_file file = { 0 };
	if (object->info->kind == OBJECT_GIVEN_ELF) {
		file = store_file_ref(&object->capture->given_file);
		take_code(finder, &file, SYMV_EVIDENCE_GIVEN);
		return NULL;
	}
	struct symv_error *err = open_contents(object, CONTENT_FILE, &file);
	struct span id = finder->search.build_id;
	if (err)
		note_reason(finder, SYMV_REASON_CORRUPT);
	else if (file.elf && (!id.size || build_id_matches(id, file.elf->build_id)))
		take_code(finder, &file, id.size ? SYMV_EVIDENCE_BUILD_ID : SYMV_EVIDENCE_CAPTURED);
	return store_tolerate(finder->store, err);
}

static bool has_identity(const struct file_search *search)
{
	return search->build_id.size || digest_known(&search->content_digest);
}

static enum symv_evidence evidence_of_match(const struct file_search *search)
{
	return search->build_id.size ? SYMV_EVIDENCE_BUILD_ID : SYMV_EVIDENCE_CAPTURED;
}

/* A mapping has the name of the file that a link leads to, as python leads to python3.12. */
static bool has_base_name_of(const struct elf *file, const char *path)
{
	auto_free char *target = realpath(file->name, NULL);
	return strcmp(path_basename(path), path_basename(file->name)) == 0 ||
	       (target && strcmp(path_basename(path), path_basename(target)) == 0);
}

/* The user's file is for this object if it has the object's identity, or else its base name. */
static struct symv_error *try_given_file(struct file_finder *finder)
{
	const char *path = finder->search.path;
	auto_store_file struct store_file file = store_file_ref(&finder->object->capture->given_file);
	if (finder->files->code.elf || !file.elf || file.elf->debug_only)
		return NULL;
	bool matches;
	TRY(file_search_matches(&finder->search, file.elf, &matches));
	enum identity dumped = identity_of_dumped_file(finder->object->info, file.elf);
	if (matches || dumped == IDENTITY_SAME) {
		take_code(finder, &file, matches ? evidence_of_match(&finder->search) : SYMV_EVIDENCE_BUILD_ID);
	} else if (!finder->search.matches_only && path && has_base_name_of(file.elf, path)) {
		bool differs = has_identity(&finder->search);
		if (differs)
			store_warn_mismatch(finder->store, file.elf, &finder->search);
		differs |= dumped == IDENTITY_DIFFERENT;
		if (differs)
			note_reason(finder, SYMV_REASON_ID_MISMATCH);
		if (!differs || finder->search.force)
			take_code(finder, &file, differs ? SYMV_EVIDENCE_FORCED : SYMV_EVIDENCE_GIVEN);
	}
	return NULL;
}

/* The vDSO is no file, but this process has the running kernel's. */
static struct symv_error *try_own_vdso(struct file_finder *finder)
{
	if (finder->files->code.elf || finder->object->info->kind != OBJECT_VDSO)
		return NULL;
	auto_store_file struct store_file file = { .is_public = true };
	TRY(store_tolerate(finder->store, elf_create_own_vdso(&file.elf)));
	if (file.elf && build_id_matches(finder->search.build_id, file.elf->build_id))
		take_code(finder, &file, SYMV_EVIDENCE_BUILD_ID);
	return NULL;
}

typedef ARRAY(const char *) path_list;

/* The recorded path below each sysroot, and then as it is. NULL-terminated. */
static bool list_recorded_paths(const struct file_finder *finder, struct arena *arena, path_list *ret)
{
	const char *path = finder->search.path;
	bool is_path = path && path[0] == '/';
	for (const char *const *root = store_sysroots(finder->store); is_path && *root; root++) {
		const char *below = arena_printf(arena, "%s%s", *root, path);
		if (!below || !array_append(ret, below))
			return false;
	}
	return (!is_path || array_append(ret, path)) && array_append(ret, NULL);
}

typedef struct symv_error *file_finder(struct store *store, const struct file_search *search, struct found_file *ret);

static struct symv_error *find_padded_or_not(struct file_finder *finder, file_finder *find, struct found_file *ret)
{
	TRY(find(finder->store, &finder->search, ret));
	struct file_search shorter = finder->search;
	shorter.build_id = without_padding(shorter.build_id);
	if (ret->file.elf || ret->reason == SYMV_REASON_AMBIGUOUS ||
	    shorter.build_id.size == finder->search.build_id.size)
		return NULL;
	enum symv_reason first = ret->reason;
	TRY(find(finder->store, &shorter, ret));
	if (ret->reason == SYMV_REASON_NO_OBJECT)
		ret->reason = first;
	return NULL;
}

static struct symv_error *try_by_identity(struct file_finder *finder, file_finder *find)
{
	if (finder->files->code.elf || finder->files->reason == SYMV_REASON_AMBIGUOUS)
		return NULL;
	auto_found_file struct found_file found = { 0 };
	TRY(find_padded_or_not(finder, find, &found));
	if (found.file.elf)
		take_code(finder, &found.file,
			  found.forced ? SYMV_EVIDENCE_FORCED : evidence_of_match(&finder->search));
	else
		note_reason(finder, found.reason);
	finder->files->id_is_shared |= found.id_is_shared;
	return NULL;
}

/* With no identity to check, the file itself must be the one that was mapped, unless with --force. */
static struct symv_error *try_unidentified(struct file_finder *finder, const char *path)
{
	const struct symv_object *object = finder->object;
	auto_close int fd = -1;
	auto_error struct symv_error *missing = file_open_regular(AT_FDCWD, path, &fd);
	if (missing)
		return NULL;
	bool is_same_inode = identity_of_open_file(object->capture->recording, object->capture->opts.path, object->info,
						   fd) == IDENTITY_SAME;
	if (!is_same_inode && !finder->search.force && !object->info->has_first_page) {
		note_reason(finder, SYMV_REASON_UNVERIFIED);
		return NULL;
	}
	auto_store_file struct store_file file = { 0 };
	TRY(store_tolerate(finder->store, store_open_fd(finder->store, fd, path, &file)));
	if (!file.elf)
		return NULL;
	enum identity dumped = identity_of_dumped_file(object->info, file.elf);
	if (is_same_inode || dumped == IDENTITY_SAME)
		take_code(finder, &file, is_same_inode ? SYMV_EVIDENCE_INODE : SYMV_EVIDENCE_BUILD_ID);
	else if (finder->search.force)
		take_code(finder, &file, SYMV_EVIDENCE_FORCED);
	else
		note_reason(finder, dumped == IDENTITY_DIFFERENT ? SYMV_REASON_ID_MISMATCH : SYMV_REASON_UNVERIFIED);
	return NULL;
}

static struct symv_error *search_for_debug_file(struct file_finder *finder)
{
	struct object_files *files = finder->files;
	/* Nothing in a separate debug file says which of two programs with one build ID it describes. */
	if (files->debug.elf || (!files->code.elf && files->id_is_shared))
		return NULL;
	auto_found_file struct found_file found = { 0 };
	TRY(find_padded_or_not(finder, store_find_debug_file, &found));
	files->debug = store_file_take(&found.file);
	if (found.forced)
		files->evidence = SYMV_EVIDENCE_FORCED;
	if (found.reason != SYMV_REASON_NO_OBJECT)
		note_reason(finder, found.reason);
	return NULL;
}

static struct symv_error *try_every_place(struct file_finder *finder, bool fetch)
{
	TRY(try_given_file(finder));
	TRY(try_own_vdso(finder));
	if (finder->files->code.elf)
		return NULL;

	scoped(arena_release) struct arena arena = { 0 };
	auto_array path_list paths = { 0 };
	if (!list_recorded_paths(finder, &arena, &paths))
		return error_no_memory();
	if (has_identity(&finder->search)) {
		struct file_finder with_paths = *finder;
		with_paths.search.candidates = paths.items;
		TRY(try_by_identity(&with_paths, store_find_code_file));
		return fetch ? try_by_identity(finder, store_fetch_code_file) : NULL;
	}
	note_reason(finder, SYMV_REASON_NO_OBJECT);
	for (const char **path = paths.items; *path && !finder->files->code.elf; path++)
		TRY(try_unidentified(finder, *path));
	return NULL;
}

/* --force is the last resort, after any file that passes the check. With the segments, a debug file is enough. */
static struct symv_error *try_before_forcing(struct file_finder finder, bool fetch)
{
	finder.search.matches_only = true;
	TRY(try_every_place(&finder, fetch));
	if (finder.files->code.elf || !fetch || !finder.object->info->segment_count)
		return NULL;
	return search_for_debug_file(&finder);
}

struct symv_error *object_find_code_file(const struct symv_object *object, bool fetch, struct object_files *files)
{
	struct file_finder finder = start_finding(object, files);
	TRY(try_contents(&finder));
	if (finder.search.force && has_identity(&finder.search))
		TRY(try_before_forcing(finder, fetch));
	return files->debug.elf ? NULL : try_every_place(&finder, fetch);
}

static struct symv_error *take_if_debug_file(struct file_finder *finder, const struct store_file *file)
{
	bool matches = false;
	if (!finder->files->debug.elf && file->elf && file->elf != finder->search.code &&
	    (elf_has_dwarf(file->elf) || file->elf->debug_only))
		TRY(file_search_matches(&finder->search, file->elf, &matches));
	if (matches)
		finder->files->debug = store_file_ref(file);
	return NULL;
}

/* Whether a file's name is the base name of the path, alone or with ".debug". */
static bool is_named_after(const struct elf *file, const char *path)
{
	if (!file || !path)
		return false;
	struct span name = span_of_string(path_basename(file->name));
	const char *stem = path_basename(path);
	return span_is(name, stem) ||
	       (span_starts_with(name, stem) && span_is(span_after(name, strlen(stem)), ".debug"));
}

static bool trusts_recorded_segments(const struct symv_object *object, const struct object_files *files)
{
	return !files->code.elf || (object->info->segment_count && files->evidence == SYMV_EVIDENCE_BUILD_ID);
}

struct code_segment object_files_segment(const struct symv_object *object, const struct object_files *files,
					 size_t index)
{
	const struct object_info *info = object->info;
	const struct elf *code = files->code.elf;
	if (!trusts_recorded_segments(object, files))
		return code->code_segments[index];
	struct code_segment segment = info->segments[index];
	if (code && code->code_segment_count == info->segment_count && code->code_segments[index].size == segment.size)
		segment.address = code->code_segments[index].address;
	return segment;
}

size_t object_files_segment_count(const struct symv_object *object, const struct object_files *files)
{
	return trusts_recorded_segments(object, files) ? object->info->segment_count
						       : files->code.elf->code_segment_count;
}

struct symv_error *object_find_debug_file(const struct symv_object *object, struct object_files *files)
{
	struct file_finder finder = start_finding(object, files);
	const struct elf *code = finder.search.code = files->code.elf;
	if (code ? elf_has_dwarf(code) : !finder.search.build_id.size || files->reason == SYMV_REASON_AMBIGUOUS)
		return NULL;
	if (code)
		finder.search.build_id = code->build_id;
	if (code)
		finder.search.mapped = NULL;
	if (files->evidence == SYMV_EVIDENCE_FORCED)
		finder.search.code_digest = (struct digest){ 0 };
	auto_store_file struct store_file captured = { 0 };
	TRY(store_tolerate(finder.store, open_contents(object, CONTENT_DEBUG_FILE, &captured)));
	TRY(take_if_debug_file(&finder, &captured));
	const struct store_file *given = &object->capture->given_file;
	TRY(take_if_debug_file(&finder, given));
	/* One of another build that was plainly meant for this object must not be passed over in silence. */
	const char *const meant[] = { is_named_after(given->elf, finder.search.path) ? given->elf->name : NULL, NULL };
	finder.search.candidates = given->elf != code ? meant : NULL;
	TRY(search_for_debug_file(&finder));
	if (files->debug.elf && !code) {
		files->evidence = files->evidence ?: SYMV_EVIDENCE_BUILD_ID;
		files->reason = SYMV_REASON_NONE;
	}
	return NULL;
}
