#include "base/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/containers/blob.h"

const char *file_display_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

static struct symv_error *wrong_type(const char *path, mode_t mode)
{
	const char *type = S_ISDIR(mode) ? "folder" : S_ISFIFO(mode) ? "FIFO" : S_ISSOCK(mode) ? "socket" : "device";
	return error_new(SYMV_ERROR_INVALID, "%s: is a %s, not a regular file", path, type);
}

struct symv_error *file_open_regular(int dir, const char *path, int *ret)
{
	/* Opening a device can have effects, so look first. Look again after, in case the name was swapped. */
	struct stat status;
	if (fstatat(dir, path, &status, 0))
		return error_os(errno, "%s", path);
	if (!S_ISREG(status.st_mode))
		return wrong_type(path, status.st_mode);
	auto_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0 || fstat(fd, &status))
		return error_os(errno, "%s", path);
	if (!S_ISREG(status.st_mode))
		return wrong_type(path, status.st_mode);
	privacy_note_input(&status);
	*ret = take_fd(&fd);
	return NULL;
}

struct symv_error *file_open_stream(const char *path, int *ret)
{
	auto_close int fd = strcmp(path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
						   : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat status;
	if (fd < 0 || fstat(fd, &status))
		return error_os(errno, "%s", file_display_name(path));
	if (S_ISDIR(status.st_mode))
		return wrong_type(file_display_name(path), status.st_mode);
	privacy_note_input(&status);
	*ret = take_fd(&fd);
	return NULL;
}

struct symv_error *file_open_scratch(int *ret)
{
	const char *dir = secure_getenv("TMPDIR");
	if (!dir || !*dir)
		dir = "/tmp";
	scoped(buffer_release) struct buffer path = { 0 };
	buffer_printf(&path, "%s/symvault-XXXXXX", dir);
	TRY(buffer_check(&path));
	int fd = mkostemp((char *)buffer_string(&path), O_CLOEXEC);
	if (fd < 0)
		return error_remedy(error_os(errno, "cannot make a temporary file in %s", dir),
				    "set TMPDIR to a writable folder");
	unlink(buffer_string(&path));
	*ret = fd;
	return NULL;
}

struct symv_error *file_check_size_limit(const char *name, uint64_t size)
{
	struct rlimit limit;
	return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur ? error_os(EFBIG, "%s", name) : NULL;
}

struct symv_error *file_read_at(int fd, const char *name, uint64_t offset, void *data, size_t size, size_t *ret)
{
	size_t done = 0;
	while (done < size) {
		ssize_t count =
			TEMP_FAILURE_RETRY(pread(fd, (uint8_t *)data + done, size - done, (off_t)(offset + done)));
		if (count < 0)
			return error_os(errno, "read %s", name);
		if (count == 0)
			break;
		done += (size_t)count;
	}
	*ret = done;
	return NULL;
}

/* Another program can leave a shared pipe or terminal non-blocking. */
static bool should_retry(int fd, short direction)
{
	if (errno == EAGAIN)
		return poll(&(struct pollfd){ .fd = fd, .events = direction }, 1, -1) >= 0 || errno == EINTR;
	return errno == EINTR;
}

struct symv_error *file_read_rest(int fd, const char *name, uint64_t limit, struct buffer *ret)
{
	enum {
		SMALLEST_READ = 4096
	};
	for (size_t start = ret->size; ret->size - start <= limit;) {
		uint8_t *room = buffer_room(ret, SMALLEST_READ);
		if (!room)
			return error_no_memory();
		ssize_t count = read(fd, room, ret->capacity - ret->size);
		if (count == 0)
			return NULL;
		if (count > 0)
			ret->size += (size_t)count;
		else if (!should_retry(fd, POLLIN))
			return error_os(errno, "read %s", name);
	}
	return error_new(SYMV_ERROR_LIMIT, "%s: longer than the limit of %" PRIu64 " MiB", name, limit >> 20);
}

struct symv_error *file_read(int dir, const char *path, struct buffer *ret)
{
	auto_close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return error_os(errno, "%s", path);
	return file_read_rest(fd, path, BLOB_STREAM_LIMIT, ret);
}

struct symv_error *file_write(int fd, const char *name, struct span bytes)
{
	while (bytes.size) {
		ssize_t count = write(fd, bytes.data, bytes.size);
		if (count >= 0)
			bytes = span_after(bytes, (size_t)count);
		else if (!should_retry(fd, POLLOUT))
			return error_os(errno, "write %s", name);
	}
	return NULL;
}

bool file_make_dir(const char *path, mode_t mode, enum file_owner owner)
{
	if (mkdir(path, mode))
		return false;
	auto_close int fd = privacy_is_under_sudo() ? open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;
	if (fd >= 0)
		privacy_set_owner(fd, path, owner);
	return true;
}

struct symv_error *file_make_dirs(const char *path, mode_t mode, enum file_owner owner)
{
	auto_free char *prefix = strdup(path);
	if (!prefix)
		return error_no_memory();
	for (char *end = prefix; *end;) {
		end = strchrnul(end + 1, '/');
		char separator = *end;
		*end = 0;
		if (!file_make_dir(prefix, mode, owner) && errno != EEXIST)
			return error_os(errno, "create %s", prefix);
		*end = separator;
	}
	return NULL;
}
