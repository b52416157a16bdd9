/* Private to the identity table: its state, and the reading of one file. */
#pragma once

#include "base/containers/intern.h"
#include "proc/image.h"
#include "record/files/table.h"

struct file_entry {
	struct tracked_file file;
	enum object_kind kind;
	uint64_t mapped_offset;
	bool is_provisional; /* its file was too fresh for its times to vouch for a later mapping */
	bool is_whole_file;  /* an ELF file itself, and no archive that holds some */
	_Atomic bool is_done;
	struct file_entry *successor;
	bool is_used; /* of a successor */
};

static inline void file_entry_end(struct file_entry *entry)
{
	entry->file.settled = entry->file.is_hashed = true;
	entry->is_done = true;
}

/* Values by keys of any size. */
struct pointer_table {
	struct intern_table keys;
	ARRAY(void *) values;
};

struct file_table {
	struct file_table_options options;
	struct pool readers;
	struct pool copiers;
	struct first_error failure;
	_Atomic uint64_t progress_ns;

	pthread_mutex_t lock; /* guards the rest */
	struct arena arena;
	ARRAY(struct file_entry *) entries;
	struct pointer_table entry_of_version;
	struct pointer_table entry_of_contents; /* by digest and content kind */
	struct pointer_table tables_of_image;
};

/* NULL without memory. */
struct file_entry *file_entry_create(struct file_table *table, enum object_kind kind, object_id id, struct span name);
/* Describes it as one that can never be named. */
void file_entry_miss(struct file_table *table, struct file_entry *entry, enum symv_reason reason, const char *why);

/* The entry that stores the contents with this digest, which is the given one if it is the first. */
const struct file_entry *file_table_claim(struct file_table *table, struct file_entry *entry,
					  const struct digest *digest, enum content_kind kind);
/* Lets a later file with the same contents be stored, after a copy has failed. */
void file_table_unclaim(struct file_table *table, const struct digest *digest, enum content_kind kind);
/* Copies of one file, as in many containers, share their tables. NULL if there are none. */
struct unwind_tables *file_table_unwind_tables(struct file_table *table, const struct live_image *image);

/* These read the file in the background, and take its handle. */
void file_intake_start(struct file_table *table, struct file_entry *entry, const struct live_file_search *search,
		       struct live_file *file);
void file_intake_vdso(struct file_table *table, struct file_entry *entry, const struct live_file_search *search);
