/*
 * Buffered output. Append to `out` with base/io/buffer.h and base/io/format.h, and call writer_pace() between records.
 * A regular file appears under its name only on writer_finish(), so a failed command never harms an existing one.
 */
#pragma once

#include <sys/types.h>

#include "base/io/buffer.h"
#include "base/io/privacy.h"

struct writer {
	struct buffer out;
	int fd;
	char *name;
	char *temporary; /* renamed to `target` at the end */
	char *target;
	bool temporary_exists; /* where it can, the file has no name until then */
	bool follows_inputs;   /* it has yet to become private, should the process read a private file */
};

/*
 * NULL and "-" are standard output. A device, FIFO or /dev/fd/N is written in place. The umask applies to `mode`, and
 * the file is private if any that the process reads is. Under sudo, a new one belongs to the user who ran it.
 */
must_check struct symv_error *writer_create(const char *path, mode_t mode, struct writer **ret);
/* For a file whose one source the caller knows, and has chosen `mode` by. */
must_check struct symv_error *writer_create_as(const char *path, mode_t mode, enum file_owner owner,
					       struct writer **ret);
/* Without writer_finish(), discards the file. */
void writer_destroy(struct writer *writer);
DEFINE_SCOPED(struct writer, writer_destroy)
#define auto_writer scoped(writer_destroy_scoped)

must_check struct symv_error *writer_flush(struct writer *writer);
/* Flushes, and then writes large data without copying it. */
must_check struct symv_error *writer_write(struct writer *writer, struct span bytes);
/* All of writer_finish() but the rename, for a caller that moves `temporary` into place itself. */
must_check struct symv_error *writer_close(struct writer *writer);
must_check struct symv_error *writer_finish(struct writer *writer);

/* Whether a file's name is that of an unfinished one, which a killed writer can leave behind. */
bool writer_is_temporary_name(struct span name);

/* Flushes once enough has gathered: few system calls, from a buffer that stays in the cache. */
static inline must_check struct symv_error *writer_pace(struct writer *writer)
{
	return writer->out.size >= 128 << 10 || writer->out.failed ? writer_flush(writer) : NULL;
}
