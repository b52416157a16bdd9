/* Stands between a recording and its destination, so that nobody who adds to a capture waits for the disk. */
#pragma once

#include "base/containers/array.h"
#include "capture/writer.h"
#include "record/output/destination.h"

struct outbox;

/* Writes the manifest. The destination outlives the outbox. */
must_check struct symv_error *outbox_create(const struct recording *recording, struct destination *destination,
					    struct outbox **ret);
/* Without outbox_finish(), leaves a cut capture. */
void outbox_destroy(struct outbox *outbox);

/* Thread-safe. After a failure, or the end, it drops what it is given. */
struct event_sink *outbox_sink(struct outbox *outbox);
must_check struct symv_error *outbox_add_sample(struct outbox *outbox, const struct sample *sample);

/* How many bytes of events and samples, and of contents, wait in memory. */
size_t outbox_backlog(struct outbox *outbox);
size_t outbox_content_backlog(const struct outbox *outbox);
bool outbox_is_writing(const struct outbox *outbox);
bool outbox_has_failed(const struct outbox *outbox);

struct file_copy {
	object_id object;
	enum content_kind kind;
	int fd;
	uint64_t offset;
	uint64_t size;
	/* Called after each part. An error from it means that the copy is not to be used. */
	struct symv_error *(*check)(struct file_copy *copy);
};

/* This one does wait for the disk. It returns the file's failures; the destination's are the outbox's own. */
must_check struct symv_error *outbox_copy_file(struct outbox *outbox, struct file_copy *copy);

/* Says that every change up to this time has been added. The next flush promises that. */
void outbox_set_complete(struct outbox *outbox, uint64_t time_ns);
/* Writes the rest and the end marker. Returns the first failure since the start. */
must_check struct symv_error *outbox_finish(struct outbox *outbox, uint64_t end_ns);

/* What went into the capture. */
struct capture_tally {
	uint64_t samples;
	uint64_t truncated[TRUNCATION_COUNT];
	uint64_t lost_samples;
	uint64_t gaps;
	uint64_t files;
	uint64_t missed_count;
	ARRAY(const char *) missed; /* the first few, each as "NAME: WHY" */
	ARRAY(const char *) notes;
};

/* Read it after outbox_finish(). */
const struct capture_tally *outbox_tally(const struct outbox *outbox);
