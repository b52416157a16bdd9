/*
 * A recording in a file, behind one interface. An input gives its events and then its samples, as the model has them,
 * and knows nothing of names. Each format has a folder, and a row in the table in open.c, which tells them apart by
 * content. The capture's reader is in capture/, beside its writer.
 */
#pragma once

#include "base/containers/arena.h"
#include "base/notices.h"
#include "model/recording.h"
#include "model/sample.h"

struct input;
struct schedule;

struct input_ops {
	/* Everything but samples. Called once, first. Damage ends the read early and is noted in `recording`. */
	struct symv_error *(*read_events)(struct input *input, struct event_sink *sink);
	/* In time order. */
	struct symv_error *(*read_samples)(struct input *input, struct sample_sink *sink);
	void (*destroy)(struct input *input);
	/* For waits/. NULL if the format keeps no fields of tracepoints. */
	struct symv_error *(*read_schedule)(struct input *input, struct schedule *schedule);
	/* The one process's memory, in a core dump; NULL elsewhere. Gives how many bytes it has read. Thread-safe. */
	size_t (*read_memory)(const struct input *input, uint64_t address, void *ret, size_t size);
};

struct input {
	const struct input_ops *ops;
	/* Complete after read_events, though reading samples or loading a content can find more damage. */
	struct recording recording;

	struct notices *notices;
	struct arena arena;   /* for what `recording` points to */
	pthread_mutex_t lock; /* guards the damage */
	char damage[512];
};

enum {
	INPUT_MAGIC_SIZE = 18 /* up to an ELF file's type */
};

struct input_format {
	enum recording_format format;
	const char *title;
	const char *usual_path; /* where its recorder puts it; NULL if there is no such place */
	bool (*has_magic)(struct span start);
	struct symv_error *(*open)(struct blob *file, const char *name, struct notices *notices, struct input **ret);
};

/* From a file's first INPUT_MAGIC_SIZE bytes. NULL if it is something else. */
const struct input_format *input_format_of(struct span start);
/* The first of the usual paths that exists. NULL if none does. */
const char *input_find_usual(void);
const char *input_format_title(enum recording_format format);

/* A file that input_open() would read, as bytes. */
must_check struct symv_error *input_open_bytes(const char *path, enum blob_access access, struct blob **ret);
must_check struct symv_error *input_from_bytes(struct blob *file, const char *name, struct notices *notices,
					       struct input **ret);
/* "-" is standard input. A stream is first copied to a scratch file, since it is read twice. */
must_check struct symv_error *input_open(const char *path, enum blob_access access, struct notices *notices,
					 struct input **ret);

void input_destroy(struct input *input);
DEFINE_SCOPED(struct input, input_destroy)
#define auto_input scoped(input_destroy_scoped)

/* For the readers. A reader's struct starts with its struct input, and its `destroy` frees neither. */

/* Zeroed but for the ops, name and notices. NULL without memory. */
void *input_allocate(size_t size, const struct input_ops *ops, const char *name, struct notices *notices);
/* Only the first damage is kept, after the file's name. Thread-safe. */
printf_like(2, 3) void input_note_damage(struct input *input, const char *format, ...);
/* Notes and destroys an error that is about damage. Gives any other back. */
must_check struct symv_error *input_absorb_damage(struct input *input, struct symv_error *err);
