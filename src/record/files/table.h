/*
 * The identity table: from a mapped file to its object. A file is read once, however many processes map it, and again
 * only when it has been overwritten or its inode reused. Thread-safe.
 *
 * table.c holds the entries, and intake.c reads a new one's file. overwrites.h hears of writes to those files, and
 * jit_files.h follows the ones that a JIT keeps writing.
 */
#pragma once

#include "base/threads/pool.h"
#include "proc/mapped_file.h"
#include "record/files/overwrites.h"
#include "record/output/outbox.h"

struct file_table_options {
	struct event_sink *sink; /* takes the objects, from any thread */
	struct outbox *outbox;   /* takes the files' bytes; NULL to leave them all out */
	bool thin;               /* leaves out those that have a build ID */
	bool with_unwind_tables;
	/* Shown each new state of a file, from any thread, before its object is described. May be NULL. */
	void (*on_file)(void *context, int fd);
	void *context;
	struct overwrites *overwrites; /* is given each file; may be NULL, and then no file is hashed */
};

/* Lives as long as the table. */
struct tracked_file {
	object_id id;
	const char *name;
	struct file_key key;
	uint64_t found_ns;
	_Atomic(struct page_hashes *) hashes; /* may be NULL */
	_Atomic bool is_hashed;               /* they have come, if they ever will */
	_Atomic int watch;                    /* for overwrites; zero if it has none */
	bool is_overwritten;                  /* it stands for whatever another one holds by now */
	_Atomic bool settled;                 /* the rest may be read */
	bool is_anonymous;                    /* a JIT's shared memory, not an object */
	file_offset embedded_at;
	struct unwind_tables *tables; /* may be NULL */
};

struct file_table;

must_check struct symv_error *file_table_create(const struct file_table_options *options, struct file_table **ret);
/* It hangs if a file does, so ask file_table_finish() first. */
void file_table_destroy(struct file_table *table);

/* A file that the table has already, if that is quick to tell; otherwise NULL. It never hangs. */
const struct tracked_file *file_table_recall(struct file_table *table, const struct live_mapping *mapping,
					     uint64_t mapped_ns);
/* Gets hold of the file at once, and reads it in the background. It can hang. NULL without memory. */
const struct tracked_file *file_table_find(struct file_table *table, const struct live_file_search *search);
/* An object that says why the mapping's file is missing. NULL without memory. */
const struct tracked_file *file_table_miss(struct file_table *table, const struct live_mapping *mapping,
					   const char *why);

/*
 * What takes the place of a file's code that has changed: an object with its path and no names. A file that is written
 * to is mostly mapped no more, so only file_table_note_use() makes it a miss. NULL without memory.
 */
const struct tracked_file *file_table_successor(struct file_table *table, const struct tracked_file *file);
void file_table_note_use(struct file_table *table, const struct tracked_file *successor);

/*
 * Copies a JIT's perf map or jitdump in the background, taking the file's handle. One that was written to after
 * `ended_ns`, unless that is zero, is another process's by now.
 */
void file_table_copy_jit_file(struct file_table *table, object_id id, const struct object_info *info,
			      struct live_file *file, uint64_t ended_ns);

/* Call it now and then. Returns what went wrong in the background, once. */
must_check struct symv_error *file_table_tend(struct file_table *table);
/* Waits while any file is being read. False if it gave up on some that hang, which it then describes as missed. */
bool file_table_finish(struct file_table *table);
