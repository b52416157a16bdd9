#include "record/output/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io/file.h"
#include "capture/container/archive.h"

#define CAPTURE_MODE 0600
#define STALL_STEP_MS 500
#define STALL_LIMIT_SECONDS 30
#define READER_POLL_MS 20
#define LINK_DEPTH_LIMIT 40

static bool leads_to(int fd, const struct stat *target)
{
	struct stat status;
	return fstat(fd, &status) == 0 && status.st_dev == target->st_dev && status.st_ino == target->st_ino;
}

static struct symv_error *take_standard_output(struct destination *destination)
{
	struct stat status;
	if (isatty(STDOUT_FILENO))
		return error_new(SYMV_ERROR_INVALID,
				 "standard output is a terminal; redirect it, or name a file with -o");
	destination->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (destination->fd < 0 || fstat(destination->fd, &status))
		return error_os(errno, "standard output");
	auto_close int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	if (leads_to(STDERR_FILENO, &status))
		dup2(nothing, STDERR_FILENO);
	if (leads_to(STDIN_FILENO, &status))
		dup2(nothing, STDIN_FILENO);
	if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		close(STDOUT_FILENO);
	return NULL;
}

static bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

static struct symv_error *open_in_place(struct destination *destination, const char *path, bool is_fifo)
{
	for (;;) {
		destination->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
		if (destination->fd >= 0)
			return NULL;
		if (errno != ENXIO || !is_fifo)
			return error_os(errno, "%s", path);
		if (is_readable(destination->interrupt, READER_POLL_MS))
			return error_new(SYMV_ERROR_INVALID, "%s: nothing was reading from the FIFO", path);
	}
}

/* A symbolic link stays, and what it leads to is replaced. NULL without memory. */
static char *follow_links(const char *path)
{
	char *current = strdup(path), target[PATH_MAX];
	for (size_t i = 0; current && i < LINK_DEPTH_LIMIT; i++) {
		ssize_t size = readlink(current, target, sizeof(target));
		if (size <= 0)
			break;
		auto_free char *link = current;
		const char *last_slash = target[0] == '/' ? NULL : strrchr(link, '/');
		int folder_size = last_slash ? (int)(last_slash + 1 - link) : 0;
		if (asprintf(&current, "%.*s%.*s", folder_size, link, (int)size, target) < 0)
			return NULL;
	}
	return current;
}

/* Fails unless there is nothing at the backup's path, or nothing but a capture. */
static struct symv_error *check_replaceable(const char *backup, const char *target)
{
	auto_close int fd = -1;
	uint8_t start[sizeof(uint32_t)];
	size_t size = 0;
	auto_error struct symv_error *unread =
		file_open_regular(AT_FDCWD, backup, &fd) ?: file_read_at(fd, backup, 0, start, sizeof(start), &size);
	/* That of a recording under sudo cannot be read. */
	if (unread && symv_error_errno(unread) != ENOENT && symv_error_errno(unread) != EACCES)
		return error_context(take_ptr(unread), "cannot keep %s", target);
	if (size == 0 || archive_has_magic(span_of(start, size)))
		return NULL;
	return error_new(SYMV_ERROR_INVALID,
			 "%s: not a capture, and keeping %s would replace it; move it, or choose another name with -o",
			 backup, target);
}

struct symv_error *destination_create(struct destination *destination)
{
	if (destination->fd >= 0)
		return NULL;
	const char *path = destination->name;
	bool exists = access(path, F_OK) == 0;
	auto_free char *target = follow_links(path);
	auto_free char *backup = NULL;
	if (!target || asprintf(&backup, "%s.old", target) < 0) {
		backup = NULL;
		return error_no_memory();
	}
	if (exists)
		TRY(check_replaceable(backup, target));
	if (exists && rename(target, backup))
		return error_os(errno, "cannot keep %s as %s", target, backup);
	destination->fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, CAPTURE_MODE);
	if (destination->fd < 0) {
		struct symv_error *err = error_os(errno, "cannot create %s", path);
		if (exists)
			rename(backup, target);
		return err;
	}
	privacy_set_owner(destination->fd, target, OWNER_INVOKER);
	destination->created = take_ptr(target);
	destination->backup = exists ? take_ptr(backup) : NULL;
	return NULL;
}

struct symv_error *destination_prepare(const char *path, int interrupt, struct destination *ret)
{
	*ret = DESTINATION_NONE;
	ret->interrupt = interrupt;
	struct stat status;
	bool is_dash = strcmp(path, "-") == 0, exists = !is_dash && stat(path, &status) == 0;
	ret->name = strdup(is_dash ? "standard output" : path);
	if (!ret->name)
		return error_no_memory();
	if (is_dash || (exists && !S_ISCHR(status.st_mode) && leads_to(STDOUT_FILENO, &status)))
		TRY(take_standard_output(ret));
	else if (exists && !S_ISREG(status.st_mode))
		TRY(open_in_place(ret, path, S_ISFIFO(status.st_mode)));
	ret->can_stall = fstat(ret->fd, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
	return NULL;
}

void destination_undo(struct destination *destination)
{
	if (destination->backup)
		rename(destination->backup, destination->created);
	else if (destination->created)
		unlink(destination->created);
}

struct symv_error *destination_close(struct destination *destination)
{
	/* A network filesystem may report a full disk only now. */
	bool failed = destination->fd >= 0 && close(take_fd(&destination->fd)) && errno != EINTR;
	return failed ? error_os(errno, "write %s", destination->name) : NULL;
}

void destination_release(struct destination *destination)
{
	close_scoped(&destination->fd);
	free(destination->name);
	free(destination->created);
	free(destination->backup);
	*destination = DESTINATION_NONE;
}

static struct symv_error *await_room(const struct destination *destination)
{
	for (int waited_ms = 0;;) {
		if (poll(&(struct pollfd){ .fd = destination->fd, .events = POLLOUT }, 1, STALL_STEP_MS) != 0)
			return NULL;
		if (!destination->impatient)
			continue;
		waited_ms += STALL_STEP_MS;
		if (waited_ms >= STALL_LIMIT_SECONDS * 1000 || is_readable(destination->interrupt, 0))
			return error_new(SYMV_ERROR_LIMIT, "%s: the receiver stopped reading, so the capture is cut",
					 destination->name);
	}
}

static struct symv_error *write_all(const struct destination *destination, struct span bytes)
{
	if (!destination->can_stall)
		return file_write(destination->fd, destination->name, bytes);
	/* The descriptor may be shared, so it stays blocking. After a poll, this much never blocks. */
	for (; bytes.size; bytes = span_after(bytes, PIPE_BUF)) {
		TRY(await_room(destination));
		TRY(file_write(destination->fd, destination->name, span_head(bytes, PIPE_BUF)));
	}
	return NULL;
}

struct symv_error *destination_write(struct destination *destination, struct span bytes)
{
	destination->writing = true;
	struct symv_error *err = write_all(destination, bytes);
	destination->writing = false;
	if (!err) {
		destination->size += bytes.size;
		return NULL;
	}
	int errnum = symv_error_errno(err);
	if (errnum == ENOSPC || errnum == EDQUOT || errnum == EFBIG)
		return error_remedy(err, "make room, choose another place with -o, or use --thin");
	return errnum == EPIPE || errnum == ECONNRESET ? error_remedy(err, "the receiver has gone") : err;
}
