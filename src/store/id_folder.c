#include "store/id_folder.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "base/io/writer.h"
#include "base/threads/parallel.h"
#include "elf/symbols.h"
#include "store/index_file.h"

enum {
	COMPARISON_STEP = 16 << 20,
	DIGEST_DIGITS = 16,
	/* Programs can be private, and the store must not show them to other users unless its owner opens it up. */
	STORE_MODE = 0700,
	WRITE_STEP = 16 << 20,
	WRITE_ATTEMPTS = 8,
};

#define ORIGIN_FILE "origin"

static const char *const detail_suffixes[] = {
	[DETAIL_STRIPPED] = ".stripped",
	[DETAIL_SYMBOLS] = ".symbols",
	[DETAIL_DWARF] = ".dwarf",
};

DEFINE_SCOPED(DIR, closedir)

void id_folder_release(struct id_folder *id_folder)
{
	free(id_folder->entries.items);
	arena_release(&id_folder->arena);
}

bool id_folder_path(const struct store *store, struct span build_id, struct buffer *ret)
{
	if (!store->dir || !id_can_name_file(build_id))
		return false;
	buffer_printf(ret, "%s/" ID_FOLDERS "/%s", store->dir, id_text_of(build_id).hex);
	return true;
}

bool path_is_in_id_folder(const struct store *store, const char *path)
{
	struct span text = span_of_string(path);
	return store->dir && span_starts_with(text, store->dir) &&
	       span_starts_with(span_after(text, strlen(store->dir)), "/" ID_FOLDERS "/");
}

/* CODE-FUNCTIONS.DETAIL, and then perhaps @OFFSETS */
static bool parse_name(struct span name, struct id_folder_entry *ret)
{
	uint64_t offsets;
	size_t plain_size = name.size - MIN(name.size, DIGEST_DIGITS + 1);
	if (span_starts_with(span_after(name, plain_size), "@") &&
	    text_parse_hex(span_after(name, plain_size + 1), &offsets))
		name.size = plain_size;
	struct span functions = span_after(name, DIGEST_DIGITS + 1);
	for (ret->detail = DETAIL_STRIPPED; ret->detail <= DETAIL_DWARF; ret->detail++)
		if (span_is(span_after(functions, DIGEST_DIGITS), detail_suffixes[ret->detail]))
			return text_parse_hex(span_head(name, DIGEST_DIGITS), &ret->code) &&
			       text_parse_hex(span_head(functions, DIGEST_DIGITS), &ret->functions);
	return false;
}

bool id_folder_owns_name(const char *name)
{
	struct span text = span_of_string(name);
	return parse_name(text, &(struct id_folder_entry){ 0 }) || span_is(text, ORIGIN_FILE) ||
	       span_is(span_after(text, 2 * sizeof(struct digest)), INDEX_SUFFIX) || writer_is_temporary_name(text);
}

static int compare_entries(const void *left, const void *right)
{
	const struct id_folder_entry *a = left, *b = right;
	return COMPARE(b->detail, a->detail) ?: strcmp(b->path, a->path);
}

struct symv_error *id_folder_read(const struct store *store, struct span build_id, struct id_folder *ret)
{
	scoped(buffer_release) struct buffer path = { 0 };
	if (!id_folder_path(store, build_id, &path))
		return buffer_check(&path);
	scoped(closedir_scoped) DIR *folder = opendir(buffer_string(&path));
	if (!folder && errno == ENOMEM)
		return error_no_memory();
	for (struct dirent *file; folder && (file = readdir(folder));) {
		struct id_folder_entry entry;
		if (!parse_name(span_of_string(file->d_name), &entry))
			continue;
		entry.path = arena_printf(&ret->arena, "%s/%s", buffer_string(&path), file->d_name);
		if (!entry.path || !array_append(&ret->entries, entry))
			return error_no_memory();
	}
	array_sort(ret->entries.items, ret->entries.count, sizeof(*ret->entries.items), compare_entries);
	return buffer_check(&path);
}

void id_folder_touch(const struct store *store, struct span build_id)
{
	scoped(buffer_release) struct buffer path = { 0 };
	if (id_folder_path(store, build_id, &path))
		utimensat(AT_FDCWD, buffer_string(&path), NULL, 0);
}

uint64_t id_folder_code_of(const struct digest *code_digest)
{
	uint64_t first;
	memcpy(&first, code_digest->bytes, sizeof(first));
	return be64toh(first);
}

static bool entries_conflict(const struct id_folder_entry *a, const struct id_folder_entry *b)
{
	if (a->code && b->code && a->code != b->code)
		return true;
	return a->detail == b->detail && a->functions && b->functions && a->functions != b->functions;
}

bool id_folder_is_mixed(const struct id_folder *id_folder)
{
	for (size_t i = 0; i < id_folder->entries.count; i++)
		for (size_t j = 0; j < i; j++)
			if (entries_conflict(&id_folder->entries.items[i], &id_folder->entries.items[j]))
				return true;
	return false;
}

/* A sum, so that it survives the reordering that tools do when they split or compress a file. */
static uint64_t digest_functions(const struct elf *elf)
{
	enum {
		NAME_PREFIX = 256
	};
	struct elf_symbols symbols = elf_symbols_in(elf, elf_section_of_type(elf, SHT_SYMTAB));
	uint64_t sum = 0;
	for (size_t i = 0; i < symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		if (symbol.type != STT_FUNC || !symbol.defined)
			continue;
		const char *name = elf_symbol_name(&symbols, &symbol);
		sum += hash_pair(hash_bytes(span_of(name, strnlen(name, NAME_PREFIX))), symbol.value);
	}
	return sum;
}

struct symv_error *write_whole_file(const char *path, const struct span *pieces, size_t count,
				    struct write_manner manner)
{
	auto_writer struct writer *writer = NULL;
	TRY(writer_create_as(path, manner.is_public ? PUBLIC_FILE_MODE : PRIVATE_FILE_MODE, manner.owner, &writer));
	for (size_t i = 0; i < count; i++)
		for (struct span rest = pieces[i]; rest.size; rest = span_after(rest, WRITE_STEP)) {
			TRY(writer_write(writer, span_head(rest, WRITE_STEP)));
			/* The disk can start on this step while the next is copied. */
			if (manner.care == WRITE_DURABLY)
				sync_file_range(writer->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		}
	if (manner.care == WRITE_DURABLY && fdatasync(writer->fd) && errno != EINVAL)
		return error_os(errno, "write %s", path);
	return writer_finish(writer);
}

struct symv_error *id_folder_write(struct store *store, struct span build_id, const char *name,
				   const struct span *pieces, size_t count, bool is_public, enum write_care care)
{
	scoped(buffer_release) struct buffer folder = { 0 };
	scoped(buffer_release) struct buffer path = { 0 };
	if (!id_folder_path(store, build_id, &folder))
		return error_new(SYMV_ERROR_INVALID, "there is no folder for the store; name one with --store");
	buffer_printf(&path, "%s/%s", buffer_string(&folder), name);
	TRY(buffer_check(&folder) ?: buffer_check(&path));
	struct write_manner manner = { .is_public = is_public, .care = care, .owner = OWNER_INVOKER_IF_ALLOWED };
	TRY(file_make_dirs(store->dir, STORE_MODE, manner.owner));
	/* `store gc` in another process can take the folder or the unfinished file away. */
	for (int attempt = 1;; attempt++) {
		struct symv_error *err = file_make_dirs(buffer_string(&folder), 0777, manner.owner)
						 ?: write_whole_file(buffer_string(&path), pieces, count, manner);
		if (!err || symv_error_errno(err) != ENOENT || attempt == WRITE_ATTEMPTS)
			return err;
		symv_error_destroy(err);
	}
}

void id_folder_origin(const struct store *store, struct span build_id, struct buffer *ret)
{
	scoped(buffer_release) struct buffer path = { 0 };
	if (!id_folder_path(store, build_id, &path))
		return;
	buffer_text(&path, "/" ORIGIN_FILE);
	symv_error_destroy(file_read(AT_FDCWD, buffer_string(&path), ret));
}

struct comparison {
	const struct blob *blobs[2];
	struct span bytes[2];
	atomic_bool differ;
};

static struct symv_error *compare_part(void *context, size_t task, __attribute__((unused)) unsigned int thread)
{
	struct comparison *comparison = context;
	struct span parts[2];
	for (size_t i = 0; i < 2; i++)
		parts[i] = span_head(span_after(comparison->bytes[i], task * COMPARISON_STEP), COMPARISON_STEP);
	if (!comparison->differ && !span_equal(parts[0], parts[1]))
		comparison->differ = true;
	for (size_t i = 0; i < 2; i++)
		blob_release_pages(comparison->blobs[i], parts[i]);
	return NULL;
}

/* In parts, so that two large files never fill memory. */
static bool holds_same_bytes(const char *path, const struct elf *elf, unsigned int threads)
{
	auto_blob struct blob *stored = NULL;
	auto_error struct symv_error *err = blob_open(path, BLOB_MAP, &stored);
	if (err || blob_bytes(stored).size != elf->bytes.size)
		return false;
	struct comparison comparison = { { stored, elf->blob }, { blob_bytes(stored), elf->bytes } };
	err = parallel_for(threads, elf->bytes.size / COMPARISON_STEP + 1, compare_part, &comparison);
	return !err && !comparison.differ;
}

uint64_t digest_of_code_offsets(const struct elf *elf)
{
	uint64_t digest = 0;
	for (size_t i = 0; i < elf->code_segment_count; i++)
		digest = hash_pair(digest, elf->code_segments[i].offset.value);
	return digest;
}

static bool holds_other_offsets(struct store *store, const char *path, const struct elf *elf)
{
	auto_store_file struct store_file stored = { 0 };
	auto_error struct symv_error *absent = store_open_file(store, path, &stored);
	return !absent && digest_of_code_offsets(stored.elf) != digest_of_code_offsets(elf);
}

/* The copy follows the file that was added last. The umask cannot be read safely, but the folder's mode shows it. */
static void follow_privacy(const char *path, bool is_public)
{
	auto_free char *folder_path = strndup(path, (size_t)(path_basename(path) - path));
	struct stat copy, folder;
	if (folder_path && stat(folder_path, &folder) == 0 && lstat(path, &copy) == 0 && S_ISREG(copy.st_mode) &&
	    file_is_public(&copy) != is_public)
		chmod(path, is_public ? folder.st_mode & PUBLIC_FILE_MODE : PRIVATE_FILE_MODE);
}

struct symv_error *id_folder_add(struct store *store, const struct store_file *file, struct buffer *ret)
{
	const struct elf *elf = file->elf;
	if (!elf->build_id.size)
		return error_new(SYMV_ERROR_INVALID, "%s has no build ID; link it with -Wl,--build-id", elf->name);
	if (!id_can_name_file(elf->build_id))
		return error_new(SYMV_ERROR_LIMIT, "%s: the store takes build IDs of up to %d bytes", elf->name,
				 BUILD_ID_NAME_LIMIT);
	struct digest code;
	TRY(elf_code_digest(elf, &code));
	/* A module has code but no segments. */
	if (elf->type == ET_REL && !elf->debug_only)
		code = digest_of(elf_section_raw(elf, elf_section_named(elf, ".text")));
	char name[3 * DIGEST_DIGITS + sizeof("-.stripped@")];
	snprintf(name, sizeof(name), "%016" PRIx64 "-%016" PRIx64 "%s", id_folder_code_of(&code), digest_functions(elf),
		 detail_suffixes[detail_of(elf)]);
	if (id_folder_path(store, elf->build_id, ret))
		buffer_printf(ret, "/%s", name);
	if (holds_other_offsets(store, buffer_string(ret), elf)) {
		char *suffix = strchr(name, 0);
		snprintf(suffix, DIGEST_DIGITS + sizeof("@"), "@%016" PRIx64, digest_of_code_offsets(elf));
		buffer_text(ret, suffix);
	}
	TRY(buffer_check(ret));
	id_folder_touch(store, elf->build_id);
	if (holds_same_bytes(buffer_string(ret), elf, store->threads)) {
		follow_privacy(buffer_string(ret), file->is_public);
		return NULL;
	}
	TRY(id_folder_write(store, elf->build_id, name, &elf->bytes, 1, file->is_public, WRITE_DURABLY));
	scoped(buffer_release) struct buffer earlier = { 0 };
	id_folder_origin(store, elf->build_id, &earlier);
	if (earlier.size && elf->debug_only)
		return NULL;
	auto_free char *origin = realpath(elf->name, NULL);
	struct span text = span_of_string(origin ?: elf->name);
	return id_folder_write(store, elf->build_id, ORIGIN_FILE, &text, 1, file->is_public, WRITE_QUICKLY);
}

void id_folder_list_release(struct id_folder_list *list)
{
	free(list->ids.items);
	arena_release(&list->arena);
}

static int compare_ids(const void *left, const void *right)
{
	const struct span *a = left, *b = right;
	return memcmp(a->data, b->data, MIN(a->size, b->size)) ?: COMPARE(a->size, b->size);
}

struct symv_error *id_folder_list_read(const struct store *store, struct id_folder_list *ret)
{
	if (!store->dir)
		return NULL;
	const char *path = arena_printf(&ret->arena, "%s/" ID_FOLDERS, store->dir);
	if (!path)
		return error_no_memory();
	scoped(closedir_scoped) DIR *folder = opendir(path);
	if (!folder)
		return errno == ENOENT ? NULL : error_os(errno, "%s", path);
	for (struct dirent *file; (file = readdir(folder));) {
		struct span name = span_of_string(file->d_name);
		uint8_t *id = arena_alloc(&ret->arena, name.size);
		if (!id || (text_parse_hex_bytes(name, id) && !array_append(&ret->ids, span_of(id, name.size / 2))))
			return error_no_memory();
	}
	array_sort(ret->ids.items, ret->ids.count, sizeof(*ret->ids.items), compare_ids);
	return NULL;
}
