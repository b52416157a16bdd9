#include "base/io/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io/file.h"
#include "base/io/text.h"
#include "base/time.h"

#define TEMPORARY_PREFIX ".symvault-"
#define TEMPORARY_SUFFIX ".tmp"

struct descriptor_path {
	char text[32];
};

static struct descriptor_path descriptor_path(int fd)
{
	struct descriptor_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

/* A file without a name leaves nothing behind after Ctrl-C or a kill. -1 where that cannot be had, as on NFS. */
static int open_nameless(const char *neighbour, mode_t mode)
{
	auto_free char *folder = strndup(neighbour, (size_t)(path_basename(neighbour) - neighbour));
	auto_close int fd = folder ? open(*folder ? folder : ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, mode) : -1;
	return fd >= 0 && access(descriptor_path(fd).text, F_OK) == 0 ? take_fd(&fd) : -1;
}

static struct symv_error *open_temporary(struct writer *writer, mode_t mode)
{
	static atomic_uint serial;
	int folder_length = (int)(path_basename(writer->target) - writer->target);
	char *temporary;
	if (asprintf(&temporary, "%.*s" TEMPORARY_PREFIX "%d-%u-%" PRIx64 TEMPORARY_SUFFIX, folder_length,
		     writer->target, getpid(), atomic_fetch_add(&serial, 1), monotonic_ns()) < 0)
		return error_no_memory();
	writer->temporary = temporary;
	writer->fd = open_nameless(temporary, mode);
	if (writer->fd >= 0)
		return NULL;
	writer->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	writer->temporary_exists = writer->fd >= 0;
	return writer->fd < 0 ? error_os(errno, "create %s", writer->name) : NULL;
}

bool writer_is_temporary_name(struct span name)
{
	return span_starts_with(name, TEMPORARY_PREFIX) && span_ends_with(name, TEMPORARY_SUFFIX);
}

/* The open descriptor that a path stands for, or -1. Replacing the file behind it would undo a shell's ">>". */
static int named_descriptor(const char *path)
{
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };
	struct span name = span_of_string(path);
	if (!path || span_is(name, "-") || span_is(name, "/dev/stdout"))
		return STDOUT_FILENO;
	uint64_t fd;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (span_starts_with(name, folders[i]) &&
		    text_parse_decimal(span_after(name, strlen(folders[i])), &fd) && fd <= INT32_MAX)
			return (int)fd;
	return span_is(name, "/dev/stderr") ? STDERR_FILENO : -1;
}

static struct symv_error *open_path(struct writer *writer, const char *path, mode_t mode, enum file_owner owner)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;
	if (exists && !S_ISREG(status.st_mode)) {
		writer->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
		return writer->fd < 0 ? error_os(errno, "%s", path) : NULL;
	}
	/* Replace what a link points to, not the link; and never widen who may read it. */
	writer->target = exists ? realpath(path, NULL) : strdup(path);
	if (!writer->target)
		return error_os(errno, "%s", path);
	TRY(open_temporary(writer, exists ? mode & status.st_mode : mode));
	/* Replacing a file of root's gives it to nobody else. */
	if (!exists || status.st_uid != 0)
		privacy_set_owner(writer->fd, writer->target, owner);
	return NULL;
}

struct symv_error *writer_create_as(const char *path, mode_t mode, enum file_owner owner, struct writer **ret)
{
	auto_writer struct writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	writer->fd = -1;
	int named = named_descriptor(path);
	writer->name = strdup(!path || named == STDOUT_FILENO ? "standard output" : path);
	if (!writer->name)
		return error_no_memory();
	if (named >= 0) {
		writer->fd = fcntl(named, F_DUPFD_CLOEXEC, 0);
		if (writer->fd < 0)
			return error_os(errno, "%s", writer->name);
	} else {
		TRY(open_path(writer, path, mode, owner));
	}
	*ret = take_ptr(writer);
	return NULL;
}

struct symv_error *writer_create(const char *path, mode_t mode, struct writer **ret)
{
	bool is_private = privacy_has_private_input();
	TRY(writer_create_as(path, is_private ? mode & PRIVATE_FILE_MODE : mode, OWNER_INVOKER, ret));
	(*ret)->follows_inputs = (*ret)->temporary && !is_private;
	return NULL;
}

void writer_destroy(struct writer *writer)
{
	if (!writer)
		return;
	close_scoped(&writer->fd);
	if (writer->temporary_exists)
		unlink(writer->temporary);
	buffer_release(&writer->out);
	free(writer->name);
	free(writer->temporary);
	free(writer->target);
	free(writer);
}

/* A file system without modes refuses, and there the mode of a new file would have meant nothing either. */
static void follow_inputs(struct writer *writer)
{
	struct stat status;
	if (writer->follows_inputs && privacy_has_private_input() && fstat(writer->fd, &status) == 0) {
		fchmod(writer->fd, status.st_mode & PRIVATE_FILE_MODE);
		writer->follows_inputs = false;
	}
}

struct symv_error *writer_flush(struct writer *writer)
{
	follow_inputs(writer);
	TRY(buffer_check(&writer->out));
	struct span pending = buffer_span(&writer->out);
	writer->out.size = 0;
	return file_write(writer->fd, writer->name, pending);
}

struct symv_error *writer_write(struct writer *writer, struct span bytes)
{
	TRY(writer_flush(writer));
	return file_write(writer->fd, writer->name, bytes);
}

struct symv_error *writer_close(struct writer *writer)
{
	TRY(writer_flush(writer));
	/* A link cannot replace a file, so it takes a rename too. */
	if (writer->temporary && !writer->temporary_exists) {
		if (linkat(AT_FDCWD, descriptor_path(writer->fd).text, AT_FDCWD, writer->temporary, AT_SYMLINK_FOLLOW))
			return error_os(errno, "create %s", writer->name);
		writer->temporary_exists = true;
	}
	/* NFS reports a full disk only here. */
	if (close(take_fd(&writer->fd)) && errno != EINTR)
		return error_os(errno, "write %s", writer->name);
	return NULL;
}

struct symv_error *writer_finish(struct writer *writer)
{
	TRY(writer_close(writer));
	if (writer->temporary && rename(writer->temporary, writer->target))
		return error_os(errno, "create %s", writer->name);
	writer->temporary_exists = false;
	return NULL;
}
