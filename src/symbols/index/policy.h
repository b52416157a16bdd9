/* Answers from a file's index where there is a good one, else from the file; and decides when to build one. */
#pragma once

#include "symbols/index/index.h"
#include "symbols/symbol_table.h"

/* The place of one file's index. All zeros is none. Neither call reports a failure: it only costs speed. */
struct index_slot {
	struct digest key; /* changes whenever the file's bytes may have */
	/* What was last saved, by any process, or NULL. */
	struct blob *(*load)(void *context);
	/* Replaces it by the pieces in turn, whole or not at all. */
	bool (*save)(void *context, const struct span *pieces, size_t count);
	void *context;
};

/* Set the first three, which stay the caller's, and zero the rest. */
struct indexed_file {
	struct symbol_table *symbols;
	struct dwarf *dwarf; /* may be NULL */
	struct index_slot slot;

	struct index *index; /* outlives its use, since earlier answers point into it */
	struct blob *draft;  /* the volumes so far */
	size_t next_unit;
	enum {
		SLOT_UNREAD,
		SLOT_EMPTY,
		SLOT_BEGUN, /* an earlier process found the file costly, and left a note or a draft */
		SLOT_INDEXED,
		SLOT_WAITING, /* this process found it costly, and may yet find it worth an index */
		SLOT_SETTLED, /* this process has done what it will */
	} state;
};

void indexed_file_release(struct indexed_file *file);

/* symbol_table_name() and dwarf_name() in one. */
must_check struct symv_error *indexed_file_name(struct indexed_file *file, const elf_vaddr *addresses, size_t count,
						const struct naming_request *request, struct naming *ret);
/* Builds and saves the index, unless a whole one is there. Says whether there is one now. */
must_check struct symv_error *indexed_file_ensure(struct indexed_file *file, unsigned int threads, bool *ret);
