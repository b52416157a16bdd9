/*
 * Writes a capture. Every call is thread-safe, except that only one thread at a time may flush or finish. Events and
 * samples only gather in memory, so adding them never waits for the output; the calls that write do wait.
 *
 * coding/ turns events and samples into members, and container/ packs the members into a file. reader.h goes the other
 * way.
 */
#pragma once

#include "capture/coding/manifest.h"
#include "capture/container/archive.h"
#include "model/sample.h"

/* A good size for the parts of a content. */
#define CAPTURE_PART_SIZE ((size_t)1 << 20)

struct capture_writer;

/* Writes the manifest, which is everything in `recording` but its name, end and damage. */
must_check struct symv_error *capture_writer_create(const struct recording *recording, archive_output *output,
						    void *context, struct capture_writer **ret);
/* Without capture_writer_finish(), leaves a cut capture. */
void capture_writer_destroy(struct capture_writer *writer);
DEFINE_SCOPED(struct capture_writer, capture_writer_destroy)
#define auto_capture_writer scoped(capture_writer_destroy_scoped)

/* An EVENT_CONTENT is the exception: it writes its bytes before it returns. */
must_check struct symv_error *capture_writer_add_event(struct capture_writer *writer, const struct event *event);
/* In time order. */
must_check struct symv_error *capture_writer_add_sample(struct capture_writer *writer, const struct sample *sample);
/* The bytes that have gathered and that no flush has taken yet, for a caller that bounds them. */
size_t capture_writer_backlog(struct capture_writer *writer);

/* A content in pieces: begin, write each part, and commit. One that is never committed is never read. */
struct content_ref capture_writer_begin_content(struct capture_writer *writer, object_id object,
						enum content_kind kind);
must_check struct symv_error *capture_writer_write_part(struct capture_writer *writer, struct content_ref *content,
							struct span part);
must_check struct symv_error *capture_writer_commit_content(struct capture_writer *writer,
							    const struct content_ref *content);

/* Writes what has gathered. Every mapping, unmapping and gap up to `complete_ns` must have been added: a cut capture
 * ends at that time. */
must_check struct symv_error *capture_writer_flush(struct capture_writer *writer, uint64_t complete_ns);
/* The last flush, the end marker and the seek table. */
must_check struct symv_error *capture_writer_finish(struct capture_writer *writer, uint64_t end_ns);
