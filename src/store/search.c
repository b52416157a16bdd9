/* Where files are looked for, and what makes one the right one. */
#include <stdarg.h>
#include <stdio.h>

#include "base/io/text.h"
#include "identity/identity.h"
#include "model/object.h"
#include "store/debuginfod.h"
#include "store/id_folder.h"

struct search {
	struct store *store;
	const struct file_search *wanted;
	enum fetch_kind kind;
	struct store_file best;
	struct store_file foreign; /* the first file of another build */
	bool ambiguous;
	bool id_is_shared;
};

static void search_release(struct search *search)
{
	store_file_release(&search->best);
	store_file_release(&search->foreign);
}

struct symv_error *file_search_matches(const struct file_search *search, const struct elf *file, bool *ret)
{
	const struct wanted_build wanted = {
		.build_id = search->build_id,
		.code_digest = search->code_digest,
		.content_digest = search->content_digest,
		.mapped = search->mapped,
		.code = search->code,
	};
	enum identity identity;
	TRY(identity_of_elf(&wanted, file, &identity));
	*ret = identity == IDENTITY_SAME;
	return NULL;
}

void store_warn_mismatch(struct store *store, const struct elf *file, const struct file_search *search)
{
	const char *wanted = !search->path                      ? "the code"
			     : strcmp(search->path, file->name) ? search->path
								: "the recorded file";
	const char *outcome =
		search->force ? "it is used because of --force" : "it is left unused, unless with --force";
	if (!search->build_id.size)
		store_warn(store, "%s does not have the checksum that %s calls for; %s", file->name, wanted, outcome);
	else if (span_equal(file->build_id, search->build_id))
		store_warn(store, "%s has the build ID of %s, %s, but other code, or at other offsets; %s", file->name,
			   wanted, id_text_of(file->build_id).hex, outcome);
	else
		store_warn(store, "%s has build ID %s, but %s has %s; %s", file->name,
			   file->build_id.size ? id_text_of(file->build_id).hex : "(none)", wanted,
			   id_text_of(search->build_id).hex, outcome);
}

static bool is_over(const struct search *search)
{
	return search->best.elf && (search->kind == FETCH_CODE_FILE || detail_of(search->best.elf) == DETAIL_DWARF);
}

static bool would_help(const struct search *search, const struct elf *elf)
{
	if (search->kind == FETCH_CODE_FILE)
		return !elf->debug_only;
	const struct elf *held = search->best.elf ?: search->wanted->code;
	return detail_of(elf) > (held ? detail_of(held) : DETAIL_STRIPPED);
}

/* Takes the file if it is of use. */
static struct symv_error *consider(struct search *search, struct store_file *file)
{
	if (!file->elf || !would_help(search, file->elf))
		return NULL;
	bool matches;
	TRY(file_search_matches(search->wanted, file->elf, &matches));
	search->id_is_shared |= !matches && build_id_matches(search->wanted->build_id, file->elf->build_id);
	struct store_file *place = matches ? &search->best : &search->foreign;
	if (matches || !place->elf) {
		store_file_release(place);
		*place = store_file_take(file);
	}
	return NULL;
}

printf_like(2, 3) static struct symv_error *try_path(struct search *search, const char *format, ...)
{
	if (is_over(search))
		return NULL;
	char *formatted;
	va_list args;
	va_start(args, format);
	int length = vasprintf(&formatted, format, args);
	va_end(args);
	if (length < 0)
		return error_no_memory();
	auto_free char *path = formatted;
	auto_store_file struct store_file file = { 0 };
	TRY(store_try_file(search->store, path, &file));
	return consider(search, &file);
}

/* In an ID folder that holds several programs, only the digest of the code or of a whole file can pick one's files. */
static struct symv_error *pick_from_mixed_id_folder(struct search *search, struct id_folder *id_folder)
{
	const struct file_search *wanted = search->wanted;
	struct digest code = wanted->code_digest;
	if (wanted->code && !digest_known(&code))
		TRY(elf_code_digest(wanted->code, &code));
	size_t same_code = 0;
	for (size_t i = 0; i < id_folder->entries.count; i++) {
		struct id_folder_entry entry = id_folder->entries.items[i];
		auto_store_file struct store_file file = { 0 };
		TRY(store_try_file(search->store, entry.path, &file));
		struct file_search by_checksum = { .content_digest = wanted->content_digest, .code = wanted->code };
		bool proven = false;
		if (file.elf)
			TRY(file_search_matches(&by_checksum, file.elf, &proven));
		if (proven)
			TRY(consider(search, &file));
		if (entry.code && entry.code == id_folder_code_of(&code))
			id_folder->entries.items[same_code++] = entry;
	}
	id_folder->entries.count = same_code;
	search->ambiguous = !digest_known(&code) || id_folder_is_mixed(id_folder);
	id_folder->entries.count = search->ambiguous ? 0 : same_code;
	return NULL;
}

/* Whether nothing but a file offset is known, which copies that have their code at other offsets read differently. */
static struct symv_error *check_offsets_agree(struct search *search, const struct id_folder *id_folder)
{
	const struct object_info *mapped = search->wanted->mapped;
	if (search->kind != FETCH_CODE_FILE || !mapped || mapped->segment_count || mapped->widest_mapping.size ||
	    id_folder->entries.count < 2)
		return NULL;
	uint64_t first = 0;
	for (size_t i = 0; i < id_folder->entries.count; i++) {
		auto_store_file struct store_file file = { 0 };
		if (id_folder->entries.items[i].code)
			TRY(store_try_file(search->store, id_folder->entries.items[i].path, &file));
		uint64_t offsets = file.elf ? digest_of_code_offsets(file.elf) : 0;
		search->ambiguous |= first && offsets && offsets != first;
		first = first ?: offsets;
	}
	return NULL;
}

static struct symv_error *try_store(struct search *search)
{
	if (is_over(search))
		return NULL;
	auto_id_folder struct id_folder id_folder = { 0 };
	TRY(id_folder_read(search->store, search->wanted->build_id, &id_folder));
	if (id_folder.entries.count)
		id_folder_touch(search->store, search->wanted->build_id);
	if (id_folder_is_mixed(&id_folder))
		TRY(pick_from_mixed_id_folder(search, &id_folder));
	TRY(check_offsets_agree(search, &id_folder));
	for (size_t i = 0; !search->ambiguous && i < id_folder.entries.count; i++)
		TRY(try_path(search, "%s", id_folder.entries.items[i].path));
	return NULL;
}

static struct symv_error *try_build_id_folders(struct search *search)
{
	if (!id_can_name_file(search->wanted->build_id))
		return NULL;
	struct id_text id = id_text_of(search->wanted->build_id);
	for (const char **dir = search->store->debug_dirs; *dir; dir++) {
		TRY(try_path(search, "%s/.build-id/%.2s/%s.debug", *dir, id.hex, id.hex + 2));
		TRY(try_path(search, "%s/.build-id/%.2s/%s", *dir, id.hex, id.hex + 2));
		TRY(try_path(search, "%s/buildid/%s/debuginfo", *dir, id.hex));
		TRY(try_path(search, "%s/buildid/%s/executable", *dir, id.hex));
		TRY(try_path(search, "%s/.build-id/%.2s/%s/debug", *dir, id.hex, id.hex + 2));
		TRY(try_path(search, "%s/.build-id/%.2s/%s/elf", *dir, id.hex, id.hex + 2));
	}
	static const char *const perf_names[] = { "/debug", "/elf", "/vdso", "" };
	for (size_t i = 0; search->store->perf_cache && i < ARRAY_SIZE(perf_names); i++)
		TRY(try_path(search, "%s/.build-id/%.2s/%s%s", search->store->perf_cache, id.hex, id.hex + 2,
			     perf_names[i]));
	return NULL;
}

static struct symv_error *try_unsorted_files(struct search *search)
{
	if (is_over(search))
		return NULL;
	TRY(unsorted_files_list(search->store));
	const struct unsorted_files *unsorted = &search->store->unsorted;
	for (size_t i = 0; i < unsorted->files.count; i++)
		if (build_id_matches(search->wanted->build_id, unsorted->files.items[i].build_id))
			TRY(try_path(search, "%s", unsorted->files.items[i].path));
	return NULL;
}

static struct symv_error *try_debuglink_beside(struct search *search, const char *path, const char *link)
{
	int folder = (int)(path_basename(path) - path);
	TRY(try_path(search, "%.*s%s", folder, path, link));
	TRY(try_path(search, "%.*s.debug/%s", folder, path, link));
	for (const char **dir = search->store->debug_dirs; *dir; dir++)
		TRY(try_path(search, "%s/%.*s%s", *dir, folder, path, link));
	return NULL;
}

static struct symv_error *try_debuglink(struct search *search)
{
	const struct file_search *wanted = search->wanted;
	const char *link;
	uint32_t crc;
	if (is_over(search) || !wanted->code || !elf_debuglink(wanted->code, &link, &crc))
		return NULL;
	link = path_basename(link);
	auto_free char *real = realpath(wanted->code->name, NULL);
	if (real)
		TRY(try_debuglink_beside(search, real, link));
	if (wanted->path && (!real || strcmp(real, wanted->path) != 0))
		TRY(try_debuglink_beside(search, wanted->path, link));
	for (const char **dir = search->store->debug_dirs; *dir; dir++)
		TRY(try_path(search, "%s/%s", *dir, link));
	return NULL;
}

static struct symv_error *try_debuginfod(struct search *search)
{
	if (is_over(search) || search->ambiguous)
		return NULL;
	auto_store_file struct store_file file = { 0 };
	TRY(debuginfod_fetch(search->store, search->wanted->build_id, search->kind, &file));
	return consider(search, &file);
}

static struct symv_error *try_this_machine(struct search *search)
{
	for (const char *const *path = search->wanted->candidates; path && *path; path++)
		TRY(try_path(search, "%s", *path));
	TRY(try_debuglink(search));
	TRY(try_store(search));
	return search->ambiguous ? NULL : try_build_id_folders(search) ?: try_unsorted_files(search);
}

static void conclude(struct search *search, struct found_file *ret)
{
	const struct file_search *wanted = search->wanted;
	*ret = (struct found_file){ .file = store_file_take(&search->best) };
	if (ret->file.elf)
		return;
	ret->id_is_shared = search->id_is_shared;
	if (search->ambiguous) {
		ret->reason = SYMV_REASON_AMBIGUOUS;
		store_warn(search->store,
			   "the store holds different programs with build ID %s; name the right one with -e",
			   id_text_of(wanted->build_id).hex);
	} else if (!search->foreign.elf || wanted->matches_only) {
		ret->reason = SYMV_REASON_NO_OBJECT;
	} else {
		store_warn_mismatch(search->store, search->foreign.elf, wanted);
		if (wanted->force)
			*ret = (struct found_file){ .file = store_file_take(&search->foreign), .forced = true };
		else
			ret->reason = SYMV_REASON_ID_MISMATCH;
	}
}

struct symv_error *store_find_debug_file(struct store *store, const struct file_search *wanted, struct found_file *ret)
{
	scoped(search_release) struct search search = { store, wanted, FETCH_DEBUG_FILE };
	TRY(try_this_machine(&search));
	TRY(try_debuginfod(&search));
	conclude(&search, ret);
	return NULL;
}

struct symv_error *store_find_code_file(struct store *store, const struct file_search *wanted, struct found_file *ret)
{
	scoped(search_release) struct search search = { store, wanted, FETCH_CODE_FILE };
	TRY(try_this_machine(&search));
	conclude(&search, ret);
	return NULL;
}

struct symv_error *store_fetch_code_file(struct store *store, const struct file_search *wanted, struct found_file *ret)
{
	scoped(search_release) struct search search = { store, wanted, FETCH_CODE_FILE };
	TRY(try_debuginfod(&search));
	conclude(&search, ret);
	return NULL;
}
