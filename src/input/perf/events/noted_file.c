#include "input/perf/events/noted_file.h"

#include <fcntl.h>

#include "base/io/file.h"
#include "base/io/format.h"
#include "elf/elf.h"
#include "identity/identity.h"

#define NEVER INT64_MAX

struct witness {
	bool exists;
	bool has_noted_id;
	enum identity inode; /* against the mapped one */
	bool is_linked;
	int64_t born_ns; /* or else when it was written */
	int64_t written_ns;
	int64_t changed_ns;
};

static struct witness examine(const char *path, const struct perf_noted_file *noted)
{
	auto_close int fd = -1;
	auto_blob struct blob *blob = NULL;
	auto_elf struct elf *elf = NULL;
	struct statx file;
	if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, STATX_BASIC_STATS | STATX_BTIME, &file) ||
	    !S_ISREG(file.stx_mode))
		return (struct witness){ 0 };
	auto_error struct symv_error *unread = file_open_regular(AT_FDCWD, path, &fd)
						       ?: blob_from_fd(fd, path, BLOB_MAP, &blob)
								  ?: elf_create_lenient(blob, path, &elf);
	return (struct witness){
		.exists = true,
		.has_noted_id = !unread && build_id_matches(noted->build_id, elf->build_id),
		.inode = identity_of_open_inode(&noted->key, &file, fd),
		.is_linked = file.stx_nlink > 1,
		.born_ns = date_of(file.stx_mask & STATX_BTIME ? file.stx_btime : file.stx_mtime),
		.written_ns = date_of(file.stx_mtime),
		.changed_ns = date_of(file.stx_ctime),
	};
}

static struct witness examine_cached(const struct perf_noted_file *noted)
{
	const char *cache = secure_getenv("PERF_BUILDID_DIR"), *home = secure_getenv("HOME");
	if (!cache && !home)
		return (struct witness){ 0 };
	scoped(buffer_release) struct buffer path = { 0 };
	buffer_printf(&path, "%s%s/.build-id/%02x/", cache ?: home, cache ? "" : "/.debug", noted->build_id.data[0]);
	format_hex_bytes(&path, span_after(noted->build_id, 1));
	buffer_text(&path, "/elf");
	return examine(buffer_string(&path), noted);
}

/* The last change that can have come before perf read the file. A copy of a perf.data does not say when that was. */
static int64_t date_of_rewrite(const struct perf_local *local, const struct witness *file)
{
	if (!local->is_original && !file->has_noted_id)
		return 0;
	int64_t latest_ns = local->is_original ? local->finished_ns : local->ended_ns + DATE_SLACK_NS;
	/* perf links the files that it read into its cache, which moves their ctime and changes nothing. */
	if (!file->is_linked && file->changed_ns <= MIN(latest_ns, local->finished_ns))
		return file->changed_ns;
	/* An inode's number is reused at once, and not every file system tells its generations. */
	int64_t date = file->written_ns <= local->finished_ns ? file->written_ns : 0;
	return file->born_ns <= local->finished_ns ? MAX(date, file->born_ns) : date;
}

int64_t perf_change_date(const struct perf_local *local, const struct perf_noted_file *noted)
{
	if (!(local->is_original || local->is_this_boot) || noted->path[0] != '/')
		return 0;
	struct witness present = examine(noted->path, noted);
	if (present.exists && present.inode != IDENTITY_DIFFERENT && present.born_ns <= local->finished_ns)
		return date_of_rewrite(local, &present);
	struct witness cached = examine_cached(noted);
	cached.is_linked = true; /* or was, until the path was removed */
	if (cached.has_noted_id && cached.inode == IDENTITY_SAME)
		return date_of_rewrite(local, &cached);
	/* Another file was at the path in time for perf to read it. */
	if (present.exists && present.born_ns <= local->finished_ns && present.has_noted_id)
		return NEVER;
	/* Where perf cannot link a file it makes a copy, which is born after the last record. */
	return cached.has_noted_id && cached.born_ns <= local->ended_ns ? cached.born_ns : 0;
}
