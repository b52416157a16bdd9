#include "record/output/series_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/containers/array.h"
#include "base/io/file.h"
#include "base/io/text.h"

#define NUMBER_LIMIT UINT64_C(1000000000000)
#define MARKER_SIZE 32
#define MARKER_MODE 0644

DEFINE_SCOPED(DIR, closedir)

struct numbers {
	uint64_t *items;
	size_t count;
	size_t capacity;
};

static char *path_of(const struct series_files *files, uint64_t number)
{
	char *path;
	int size = asprintf(&path, "%.*s%.*s.%06" PRIu64 "%.*s", SPAN_ARGS(files->folder), SPAN_ARGS(files->stem),
			    number, SPAN_ARGS(files->extension));
	return size < 0 ? NULL : path;
}

/* Zero unless the name is exactly one that we would give. */
static uint64_t number_in(const struct series_files *files, const char *name)
{
	struct span text = span_of_string(name);
	size_t fixed_size = files->stem.size + 1 + files->extension.size;
	uint64_t number;
	if (text.size <= fixed_size ||
	    !text_parse_decimal(span_head(span_after(text, files->stem.size + 1), text.size - fixed_size), &number))
		return 0;
	auto_free char *path = number < NUMBER_LIMIT ? path_of(files, number) : NULL;
	return path && strcmp(path + files->folder.size, name) == 0 ? number : 0;
}

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Ascending. */
static struct symv_error *list_numbers(const struct series_files *files, struct numbers *ret)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%.*s%s", SPAN_ARGS(files->folder), files->folder.size ? "" : ".");
	scoped(closedir_scoped) DIR *folder = opendir(path);
	if (!folder)
		return error_os(errno, "%s", path);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		uint64_t number = number_in(files, entry->d_name);
		if (number && !array_append(ret, number))
			return error_no_memory();
	}
	array_sort(ret->items, ret->count, sizeof(*ret->items), compare_numbers);
	return NULL;
}

struct symv_error *series_files_open(const char *path, struct series_files *ret)
{
	struct stat status;
	if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
		return error_new(SYMV_ERROR_INVALID,
				 "%s: not a regular file; with --rotate, give -o a name such as FOLDER/capture.symv",
				 path);
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path, *dot = strrchr(name, '.');
	const char *extension = dot && dot != name ? dot : strchr(name, '\0');
	*ret = (struct series_files){ span_of(path, (size_t)(name - path)), span_of(name, (size_t)(extension - name)),
				      span_of_string(extension) };
	auto_array struct numbers numbers = { 0 };
	TRY(list_numbers(ret, &numbers));
	ret->last_number = numbers.count ? numbers.items[numbers.count - 1] : 0;
	ret->first_number = ret->last_number + 1;
	return NULL;
}

char *series_files_next(struct series_files *files)
{
	return path_of(files, ++files->last_number);
}

/* Zero if there is none. */
static uint64_t read_marker(const char *path)
{
	auto_close int fd = -1;
	scoped(buffer_release) struct buffer text = { 0 };
	auto_error struct symv_error *unread =
		file_open_regular(AT_FDCWD, path, &fd) ?: file_read_rest(fd, path, MARKER_SIZE, &text);
	uint64_t number;
	return !unread && text_parse_decimal(text_trim(buffer_span(&text)), &number) ? number : 0;
}

struct symv_error *series_files_mark(struct series_files *files, bool are_disposable)
{
	char path[PATH_MAX], text[MARKER_SIZE];
	snprintf(path, sizeof(path), "%.*s.%.*s%.*s.keep", SPAN_ARGS(files->folder), SPAN_ARGS(files->stem),
		 SPAN_ARGS(files->extension));
	uint64_t marked = read_marker(path);
	files->first_disposable = marked && marked <= files->first_number ? marked : files->first_number;
	if (are_disposable && marked == files->first_disposable)
		return NULL;
	if (unlink(path) && errno != ENOENT)
		return error_os(errno, "cannot delete %s", path);
	if (!are_disposable)
		return NULL;
	auto_close int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, MARKER_MODE);
	if (fd < 0)
		return error_os(errno, "cannot create %s for --keep", path);
	privacy_set_owner(fd, path, OWNER_INVOKER);
	snprintf(text, sizeof(text), "%" PRIu64 "\n", files->first_disposable);
	return file_write(fd, path, span_of_string(text));
}

struct symv_error *series_files_prune(const struct series_files *files, uint64_t count)
{
	auto_array struct numbers numbers = { 0 };
	TRY(list_numbers(files, &numbers));
	for (size_t i = 0; i + count < numbers.count; i++) {
		if (numbers.items[i] < files->first_disposable)
			continue;
		auto_free char *path = path_of(files, numbers.items[i]);
		struct stat status;
		if (!path)
			return error_no_memory();
		/* Someone may be moving finished captures away. */
		if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && unlink(path) && errno != ENOENT)
			return error_os(errno, "cannot delete %s for --keep", path);
	}
	return NULL;
}
