/*
 * The capture container: a real .tar.zst in which each member is its own checksummed zstd frame. It ends with a
 * marker that counts and digests the rest, and a seek table. docs/capture-format.md has the layout.
 *
 * writer.c and reader.c share layout.h, and the tar headers of tar.c.
 */
#pragma once

#include "base/containers/blob.h"

#define ARCHIVE_MEMBER_LIMIT ((size_t)16 << 20)
#define ARCHIVE_NAME_SIZE 100 /* with the NUL */

/* Writing never seeks. Threads may add members at once: they compress side by side, and write one at a time. */
struct archive_writer;

/* Writes all of the bytes, or fails. After a failure it is not called again. */
typedef struct symv_error *archive_output(void *context, struct span bytes);

must_check struct symv_error *archive_writer_create(archive_output *output, void *context, struct archive_writer **ret);
void archive_writer_destroy(struct archive_writer *writer);
must_check struct symv_error *archive_writer_add(struct archive_writer *writer, const char *name, struct span data);
must_check struct symv_error *archive_writer_finish(struct archive_writer *writer);

struct archive_member {
	const char *name; /* "" if it is too damaged to tell. Never a path to open */
	uint64_t offset;  /* of its frame */
	uint32_t frame_size;
	uint32_t size;
};

/* Immutable, so any thread may read members. */
struct archive;

/* Whether the file starts with a zstd frame. */
bool archive_has_magic(struct span file);
/* Takes the seek table, or scans for the members that are there. The archive borrows `name`. */
must_check struct symv_error *archive_open(struct blob *file, const char *name, struct archive **ret);
void archive_destroy(struct archive *archive);
DEFINE_SCOPED(struct archive, archive_destroy)
#define auto_archive scoped(archive_destroy_scoped)

/* In the order of writing, without the end marker. */
size_t archive_member_count(const struct archive *archive);
const struct archive_member *archive_member(const struct archive *archive, size_t index);
/* NULL if there is none. */
const struct archive_member *archive_find(const struct archive *archive, const char *name);
/* Whether the end marker is there and counts the members. */
bool archive_has_end(const struct archive *archive);
/* What opening found to be cut or damaged, without the file's name; NULL if nothing. */
const char *archive_damage(const struct archive *archive);

/* One for each thread that reads. All zeros is ready. */
struct archive_scratch {
	struct ZSTD_DCtx_s *context;
	struct buffer bytes;
};

void archive_scratch_release(struct archive_scratch *scratch);
/* The bytes last until the scratch is used again. A damaged member gives SYMV_ERROR_CORRUPT. */
must_check struct symv_error *archive_read(const struct archive *archive, const struct archive_member *member,
					   struct archive_scratch *scratch, struct span *ret);
/* Whether the end marker's digest is that of the bytes before it. Reads the whole file. */
bool archive_digest_holds(const struct archive *archive);
