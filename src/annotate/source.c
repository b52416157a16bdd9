#include "annotate/source.h"

#include <ctype.h>
#include <fcntl.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "kernel/format/contents.h"
#include "profile/query/function_name.h"
#include "resolve/capture.h"
#include "store/debuginfod.h"

enum {
	SOURCE_SIZE_LIMIT = 64 << 20,
	/* More folders than this are never taken off the front of a path. */
	SUFFIX_LIMIT = 64,
};

/* From libiberty, which installs no header for it. */
void *md5_buffer(const char *bytes, size_t size, void *ret);

struct finder {
	const struct source_search *search;
	struct arena *arena;
	struct source *source;
	struct file_place place;
	struct dwarf_source noted;
	const char *refusal; /* of the first file that was seen, and not taken */
};

/* A page gets shared, and this machine's folders are none of its readers' business. */
static const char *shown_path(const struct finder *finder, const char *path)
{
	return finder->search->opts->is_shared ? path_basename(path) : path;
}

static struct symv_error *refuse(struct finder *finder, const char *path, const char *why)
{
	if (!finder->refusal)
		finder->refusal = arena_printf(finder->arena, "%s %s", shown_path(finder, path), why);
	return finder->refusal ? NULL : error_no_memory();
}

static struct symv_error *accept(struct finder *finder, enum source_evidence evidence, const char *path,
				 const char *why)
{
	finder->source->evidence = evidence;
	path = path ? shown_path(finder, path) : NULL;
	finder->source->remark = path ? arena_printf(finder->arena, "%s, which %s", path, why) : why;
	return finder->source->remark ? NULL : error_no_memory();
}

static bool has_enough_lines(const struct finder *finder)
{
	struct span rest = buffer_span(&finder->source->text), line;
	uint32_t count = 0;
	while (count < finder->search->last_line && text_next_line(&rest, &line))
		count++;
	return count == finder->search->last_line;
}

/* A checksum decides wherever there is one. Without it, the caller's evidence does. */
static struct symv_error *judge(struct finder *finder, const char *path, enum source_evidence evidence, const char *why)
{
	const struct buffer *text = &finder->source->text;
	if (!finder->noted.has_md5)
		return has_enough_lines(finder) ? accept(finder, evidence, path, why)
						: refuse(finder, path, "is shorter than the file that was compiled");
	uint32_t md5[sizeof(finder->noted.md5) / sizeof(uint32_t)];
	md5_buffer(text->size ? (const char *)text->data : "", text->size, md5);
	if (memcmp(md5, finder->noted.md5, sizeof(md5)) != 0)
		return refuse(finder, path,
			      "lacks the checksum that the compiler noted, so it was edited or is another file");
	return accept(finder, SOURCE_CHECKSUM, path, "has the checksum that the compiler noted");
}

/* Reading a file of procfs or tracefs can wait for ever or consume it, and those have no size. */
static bool read_text(struct finder *finder, int fd, struct stat *ret)
{
	finder->source->text.size = 0;
	if (fstat(fd, ret) != 0 || ret->st_size == 0 || ret->st_size > SOURCE_SIZE_LIMIT || lseek(fd, 0, SEEK_SET) != 0)
		return false;
	auto_error struct symv_error *err = file_read_rest(fd, "source", SOURCE_SIZE_LIMIT, &finder->source->text);
	return !err && fstat(fd, ret) == 0;
}

static bool read_path(struct finder *finder, const char *path, struct stat *ret)
{
	auto_close int fd = -1;
	auto_error struct symv_error *err = file_open_regular(AT_FDCWD, path, &fd);
	return !err && read_text(finder, fd, ret);
}

/* Any util.c has the name of every other, so one that shares no folder with the path must name the function. */
static bool names_function(const struct finder *finder)
{
	scoped(buffer_release) struct buffer bare = { 0 };
	format_bare_name(&bare, span_of_string(finder->search->function));
	struct span text = buffer_span(&finder->source->text), name = buffer_span(&bare);
	size_t start = name.size;
	while (start && (isalnum(name.data[start - 1]) || name.data[start - 1] == '_'))
		start--;
	name = span_after(name, start);
	return name.size == 0 || memmem(text.data, text.size, name.data, name.size);
}

/* `root` has no links in it. What is hidden there, such as .git or .env, is no source unless a checksum says so. */
static struct symv_error *try_below(struct finder *finder, const char *root, const char *candidate,
				    bool only_name_agrees)
{
	auto_free char *real = finder->source->evidence ? NULL : realpath(candidate, NULL);
	size_t root_size = strcmp(root, "/") == 0 ? 0 : strlen(root);
	struct stat status;
	if (!real || strncmp(real, root, root_size) != 0 || real[root_size] != '/' ||
	    (!finder->noted.has_md5 && strstr(real + root_size, "/.")) || !read_path(finder, real, &status))
		return NULL;
	if (only_name_agrees && !finder->noted.has_md5 && !names_function(finder))
		return refuse(finder, real, "does not mention the function");
	return judge(finder, real, SOURCE_GIVEN, "lies under --source-dir; nothing else says that it is unchanged");
}

/* The path itself, and then ever shorter ends of it. */
static struct symv_error *try_source_dir(struct finder *finder, const char *dir)
{
	auto_free char *root = realpath(dir, NULL);
	if (!root)
		return NULL;
	const char *end = finder->search->path;
	if (end[0] == '/')
		TRY(try_below(finder, root, end, false));
	for (size_t tried = 0; end && tried < SUFFIX_LIMIT; tried++) {
		const char *slash = strchr(end, '/');
		scoped(buffer_release) struct buffer candidate = { 0 };
		buffer_printf(&candidate, "%s/%s", root, end);
		TRY(try_below(finder, root, buffer_string(&candidate), !slash));
		end = slash ? slash + 1 : NULL;
	}
	return NULL;
}

static bool is_later(struct timespec a, struct timespec b)
{
	return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* The date of the file at the path, if it has the recorded build ID. */
static bool date_of_build(const struct finder *finder, const char *path, struct timespec *ret)
{
	const struct symv_object *object = finder->search->place.object;
	auto_close int fd = -1;
	auto_store_file struct store_file file = { 0 };
	struct stat status;
	if (!path)
		return false;
	auto_error struct symv_error *err =
		file_open_regular(AT_FDCWD, path, &fd) ?: store_open_fd(object->capture->store->files, fd, path, &file);
	if (err || fstat(fd, &status) != 0 || !span_equal(file.elf->build_id, object->info->build_id))
		return false;
	*ret = status.st_mtim;
	return true;
}

/* A copy in the store does not count: its date is that of the copying. */
static bool date_of_program(const struct finder *finder, struct timespec *ret)
{
	const struct symv_object *object = finder->search->place.object;
	if (!object || !object->info->build_id.size)
		return false;
	const struct symv_capture_opts *given = &object->capture->opts;
	return date_of_build(finder, object->info->name, ret) || date_of_build(finder, given->elf, ret) ||
	       date_of_build(finder, given->vmlinux, ret);
}

static struct symv_error *try_own_path(struct finder *finder)
{
	const char *path = finder->search->path;
	struct stat status;
	if (finder->source->evidence || (!finder->noted.has_md5 && finder->search->opts->is_shared) ||
	    !read_path(finder, path, &status))
		return NULL;
	if (finder->noted.has_md5)
		return judge(finder, path, SOURCE_CHECKSUM, NULL);
	if (!finder->search->place.object)
		return refuse(finder, path, "may have changed, and a recording has no checksum of Python's source");
	struct timespec built;
	if (!date_of_program(finder, &built))
		return refuse(finder, path, "may have changed, and the program is not here to compare dates with");
	/* A file that was moved or unpacked over the original keeps an old date of its contents. */
	if (is_later(status.st_mtim, built) || is_later(status.st_ctim, built))
		return refuse(finder, path, "is newer than the program");
	return judge(finder, path, SOURCE_DATE, "is no newer than the program");
}

static struct symv_error *try_servers(struct finder *finder)
{
	const struct symv_object *object = finder->search->place.object;
	if (finder->source->evidence || !finder->place.names)
		return NULL;
	auto_close int fd = -1;
	TRY(debuginfod_fetch_source(object->capture->store->files, object->info->build_id, finder->search->path, &fd));
	struct stat status;
	return fd >= 0 && read_text(finder, fd, &status)
		       ? judge(finder, "debuginfod's copy", SOURCE_DEBUGINFOD, "it keeps for this build ID")
		       : NULL;
}

/* BTF has the text of each line that has code. */
static struct symv_error *try_btf(struct finder *finder)
{
	enum {
		LINE_LIMIT = 1 << 22 /* that BTF can number */
	};
	const struct symv_object *object = finder->search->place.object;
	if (finder->source->evidence || !object || finder->search->last_line >= LINE_LIMIT)
		return NULL;
	auto_blob struct blob *rows = NULL;
	TRY(store_tolerate(object->capture->store->files,
			   content_load(&object->contents[CONTENT_LINES], CONTENT_LINES, &rows)));
	auto_free const char **texts = rows ? calloc(finder->search->last_line + 1, sizeof(*texts)) : NULL;
	if (!texts)
		return rows ? error_no_memory() : NULL;
	struct bpf_lines_reader reader = bpf_lines_read(blob_bytes(rows));
	for (struct bpf_line row; bpf_lines_next(&reader, &row);) {
		if (row.text && row.file && row.line <= finder->search->last_line &&
		    strcmp(row.file, finder->search->path) == 0) {
			texts[row.line] = row.text;
			finder->source->has_only_code_lines = true;
		}
	}
	if (!finder->source->has_only_code_lines)
		return NULL;
	struct buffer *text = &finder->source->text;
	text->size = 0;
	for (uint32_t line = 1; line <= finder->search->last_line; line++) {
		if (texts[line])
			buffer_append(text, span_of(texts[line], strcspn(texts[line], "\r\n")));
		buffer_u8(text, '\n');
	}
	return accept(finder, SOURCE_EMBEDDED, NULL, "the lines in the program's BTF");
}

static struct symv_error *try_embedded(struct finder *finder)
{
	if (!finder->noted.text || !finder->noted.text[0])
		return NULL;
	buffer_text(&finder->source->text, finder->noted.text);
	return accept(finder, SOURCE_EMBEDDED, NULL, "the copy in the debug information");
}

struct symv_error *source_find(const struct source_search *search, struct arena *arena, struct source *ret)
{
	struct finder finder = { .search = search, .arena = arena, .source = ret };
	if (search->place.object) {
		uint64_t back = search->place.flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0;
		TRY(object_place(search->place.object, (object_offset){ search->place.offset - back }, &finder.place));
	}
	if (finder.place.names)
		TRY(names_source(finder.place.names, finder.place.address, search->path, &finder.noted));
	TRY(try_embedded(&finder));
	TRY(try_btf(&finder));
	for (const char *const *dir = search->opts->source_dirs; dir && *dir; dir++)
		TRY(try_source_dir(&finder, *dir));
	TRY(try_own_path(&finder));
	TRY(try_servers(&finder));
	TRY(buffer_check(&ret->text));
	if (ret->evidence)
		return NULL;
	ret->text.size = 0;
	bool is_unproven = search->opts->is_shared && !finder.noted.has_md5;
	ret->remark = arena_printf(arena, "%s; name a folder that has the original with --source-dir",
				   finder.refusal
					   ?: is_unproven ? "the debug information has no checksum for it"
							  : "the file is not on this machine");
	return ret->remark ? NULL : error_no_memory();
}
