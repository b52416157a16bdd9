#include "store/shelf.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "base/writer.h"
#include "elf/symbols.h"

enum {
	DIGEST_DIGITS = 16,
	/* Programs can be private, and the store must not show them to other users unless its owner opens it up. */
	STORE_MODE = 0700,
};

static const char *const detail_suffixes[] = {
	[DETAIL_STRIPPED] = ".stripped",
	[DETAIL_SYMBOLS] = ".symbols",
	[DETAIL_DWARF] = ".dwarf",
};

DEFINE_SCOPED(DIR, closedir)

void shelf_release(struct shelf *shelf)
{
	free(shelf->entries.items);
	arena_release(&shelf->arena);
}

bool shelf_path(const struct store *store, struct span build_id, struct buffer *ret)
{
	if (!store->dir || !id_can_name_file(build_id))
		return false;
	buffer_printf(ret, "%s/" SHELVES_FOLDER "/%s", store->dir, id_text_of(build_id).hex);
	return true;
}

/* CODE-FUNCTIONS.DETAIL */
static bool parse_name(struct span name, struct shelf_entry *ret)
{
	struct span functions = span_after(name, DIGEST_DIGITS + 1);
	for (ret->detail = DETAIL_STRIPPED; ret->detail <= DETAIL_DWARF; ret->detail++)
		if (span_is(span_after(functions, DIGEST_DIGITS), detail_suffixes[ret->detail]))
			return text_parse_hex(span_head(name, DIGEST_DIGITS), &ret->code) &&
			       text_parse_hex(span_head(functions, DIGEST_DIGITS), &ret->functions);
	return false;
}

static int compare_entries(const void *left, const void *right)
{
	const struct shelf_entry *a = left, *b = right;
	return COMPARE(b->detail, a->detail) ?: strcmp(b->path, a->path);
}

struct symv_error *shelf_read(const struct store *store, struct span build_id, struct shelf *ret)
{
	scoped(buffer_release) struct buffer path = { 0 };
	scoped(closedir_scoped) DIR *folder = shelf_path(store, build_id, &path) ? opendir(buffer_string(&path)) : NULL;
	for (struct dirent *file; folder && (file = readdir(folder));) {
		struct shelf_entry entry;
		if (!parse_name(span_of_string(file->d_name), &entry))
			continue;
		entry.path = arena_printf(&ret->arena, "%s/%s", buffer_string(&path), file->d_name);
		if (!entry.path || !array_append(&ret->entries, entry))
			return error_no_memory();
	}
	array_sort(ret->entries.items, ret->entries.count, sizeof(*ret->entries.items), compare_entries);
	return buffer_check(&path);
}

void shelf_touch(const struct store *store, struct span build_id)
{
	scoped(buffer_release) struct buffer path = { 0 };
	if (shelf_path(store, build_id, &path))
		utimensat(AT_FDCWD, buffer_string(&path), NULL, 0);
}

uint64_t shelf_code_of(const struct digest *code_digest)
{
	struct cursor c = cursor_over_endian(digest_span(code_digest), true);
	return cursor_u64(&c);
}

bool shelf_entries_conflict(const struct shelf_entry *a, const struct shelf_entry *b)
{
	if (a->code && b->code && a->code != b->code)
		return true;
	return a->detail == b->detail && a->functions && b->functions && a->functions != b->functions;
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

static struct symv_error *write_durably(const char *path, struct span bytes)
{
	auto_writer struct writer *writer = NULL;
	TRY(writer_create(path, 0666, &writer));
	TRY(writer_write(writer, bytes));
	/* Or a power cut could leave the name on a file of zeros. */
	if (fdatasync(writer->fd) && errno != EINVAL)
		return error_os(errno, "write %s", path);
	return writer_finish(writer);
}

struct symv_error *shelf_write(struct store *store, struct span build_id, const char *name, struct span bytes)
{
	scoped(buffer_release) struct buffer path = { 0 };
	if (!shelf_path(store, build_id, &path))
		return error_new(SYMV_ERROR_INVALID, "there is no folder for the store; name one with --store");
	TRY(buffer_check(&path));
	TRY(file_make_dirs(store->dir, STORE_MODE));
	TRY(file_make_dirs(buffer_string(&path), 0777));
	buffer_printf(&path, "/%s", name);
	TRY(buffer_check(&path));
	return write_durably(buffer_string(&path), bytes);
}

static bool holds_same_bytes(const char *path, const struct elf *elf)
{
	auto_blob struct blob *stored = NULL;
	auto_error struct symv_error *err = blob_open(path, BLOB_MAP, &stored);
	return !err && span_equal(blob_bytes(stored), elf->bytes);
}

struct symv_error *shelf_add(struct store *store, const struct elf *elf, struct buffer *ret)
{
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
	char name[2 * DIGEST_DIGITS + sizeof("-.stripped")];
	snprintf(name, sizeof(name), "%016" PRIx64 "-%016" PRIx64 "%s", shelf_code_of(&code), digest_functions(elf),
		 detail_suffixes[detail_of(elf)]);
	if (shelf_path(store, elf->build_id, ret))
		buffer_printf(ret, "/%s", name);
	TRY(buffer_check(ret));
	if (!holds_same_bytes(buffer_string(ret), elf))
		return shelf_write(store, elf->build_id, name, elf->bytes);
	shelf_touch(store, elf->build_id);
	return NULL;
}
