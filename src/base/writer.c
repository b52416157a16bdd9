#include "base/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/time.h"

static struct symv_error *open_temporary(struct writer *writer, mode_t mode)
{
	int folder_length = (int)(path_basename(writer->target) - writer->target);
	for (;;) {
		char *formatted;
		if (asprintf(&formatted, "%.*s.symvault-%d-%" PRIx64 ".tmp", folder_length, writer->target, getpid(),
			     monotonic_ns()) < 0)
			return error_no_memory();
		auto_free char *temporary = formatted;
		writer->fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
		if (writer->fd >= 0) {
			writer->temporary = take_ptr(temporary);
			return NULL;
		}
		if (errno != EEXIST)
			return error_os(errno, "create %s", writer->name);
	}
}

static struct symv_error *open_path(struct writer *writer, const char *path, mode_t mode)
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
	return open_temporary(writer, exists ? mode & status.st_mode : mode);
}

struct symv_error *writer_create(const char *path, mode_t mode, struct writer **ret)
{
	auto_writer struct writer *writer = calloc(1, sizeof(*writer));
	if (!writer)
		return error_no_memory();
	writer->fd = -1;
	bool standard = !path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0;
	writer->name = strdup(standard ? "standard output" : path);
	if (!writer->name)
		return error_no_memory();
	if (standard) {
		writer->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
		if (writer->fd < 0)
			return error_os(errno, "%s", writer->name);
	} else {
		TRY(open_path(writer, path, mode));
	}
	*ret = take_ptr(writer);
	return NULL;
}

void writer_destroy(struct writer *writer)
{
	if (!writer)
		return;
	close_scoped(&writer->fd);
	if (writer->temporary)
		unlink(writer->temporary);
	buffer_release(&writer->out);
	free(writer->name);
	free(writer->temporary);
	free(writer->target);
	free(writer);
}

struct symv_error *writer_flush(struct writer *writer)
{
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

struct symv_error *writer_finish(struct writer *writer)
{
	TRY(writer_flush(writer));
	/* NFS reports a full disk only here. */
	if (close(take_fd(&writer->fd)) && errno != EINTR)
		return error_os(errno, "write %s", writer->name);
	if (writer->temporary && rename(writer->temporary, writer->target))
		return error_os(errno, "create %s", writer->name);
	free(take_ptr(writer->temporary));
	return NULL;
}
