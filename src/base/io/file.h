/* Opening, reading and writing files, with errors that name them. */
#pragma once

#include <sys/types.h>

#include "base/io/buffer.h"
#include "base/io/privacy.h"

/* "standard input" for "-". */
const char *file_display_name(const char *path);

/* For reading. A folder, FIFO or device is refused, without opening a device or blocking on a FIFO. */
must_check struct symv_error *file_open_regular(int dir, const char *path, int *ret);
/* For reading: anything but a folder. "-" gives a duplicate of standard input. */
must_check struct symv_error *file_open_stream(const char *path, int *ret);
/* A nameless file in $TMPDIR, for data that is too large for memory. */
must_check struct symv_error *file_open_scratch(int *ret);
/* Writing past RLIMIT_FSIZE ends the process with a signal, which no optional file is worth. */
must_check struct symv_error *file_check_size_limit(const char *name, uint64_t size);

/* Reads less than `size` only at the end of the file. */
must_check struct symv_error *file_read_at(int fd, const char *name, uint64_t offset, void *data, size_t size,
					   size_t *ret);
/* Appends what is left to read. More than `limit` bytes is an error. */
must_check struct symv_error *file_read_rest(int fd, const char *name, uint64_t limit, struct buffer *ret);
/* Appends a whole file, such as one in procfs or sysfs. */
must_check struct symv_error *file_read(int dir, const char *path, struct buffer *ret);
must_check struct symv_error *file_write(int fd, const char *name, struct span bytes);

/* False, with errno set, if it was not made. */
bool file_make_dir(const char *path, mode_t mode, enum file_owner owner);
/* mkdir -p */
must_check struct symv_error *file_make_dirs(const char *path, mode_t mode, enum file_owner owner);
