/* Immutable bytes with a thread-safe reference count: a mapped file, or memory. */
#pragma once

#include "base/hash.h"
#include "base/io/buffer.h"

struct blob;

enum blob_access {
	BLOB_MAP,  /* where the file allows it */
	BLOB_READ, /* a private copy, which later changes to the file cannot touch */
};

/* Pipes and procfs files, whose size is not known beforehand, may hold this much. */
#define BLOB_STREAM_LIMIT ((uint64_t)1 << 30)

/* Regular files only: a folder, FIFO or device is refused without blocking. */
must_check struct symv_error *blob_open(const char *path, enum blob_access access, struct blob **ret);
/* For text: also a pipe, a procfs file or "-". UTF-16 becomes UTF-8. */
must_check struct symv_error *blob_open_text(const char *path, enum blob_access access, struct blob **ret);
/* The whole of a regular file, or the rest of a stream. The descriptor stays the caller's. */
must_check struct symv_error *blob_from_fd(int fd, const char *name, enum blob_access access, struct blob **ret);
/* Takes the buffer's memory, and reports its failure. */
must_check struct symv_error *blob_from_buffer(struct buffer *buffer, struct blob **ret);
must_check struct symv_error *blob_copy(struct span bytes, struct blob **ret);
/* Memory that the caller fills before sharing the blob. Large ones ask for huge pages, which fault far less. */
must_check struct symv_error *blob_allocate(size_t size, uint8_t **ret_data, struct blob **ret);
/* A blob for `part` of the parent's bytes, which keeps the parent alive. */
must_check struct symv_error *blob_slice(struct blob *parent, struct span part, struct blob **ret);

struct blob *blob_ref(struct blob *blob);
void blob_unref(struct blob *blob);
DEFINE_SCOPED(struct blob, blob_unref)
#define auto_blob scoped(blob_unref_scoped)

/* Empty for NULL. */
struct span blob_bytes(const struct blob *blob);
/* Drops the whole pages of `part` from this process's memory, if they can be read again from the file. */
void blob_release_pages(const struct blob *blob, struct span part);
/* digest_of() its bytes, without keeping a mapped file in memory. */
struct digest blob_digest(const struct blob *blob);
