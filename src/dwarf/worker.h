/* One thread's share of the reader: memory that serves unit after unit, and the passes that fill a unit's table. */
#pragma once

#include "dwarf/entries/origins.h"
#include "dwarf/files/info_stream.h"
#include "dwarf/lines/header.h"
#include "dwarf/table.h"

/* A function whose code was wanted. */
struct found_function {
	uint32_t scope;
	size_t first_inline; /* in inline_maps */
	size_t inline_count;
};

/* What a walk over a unit's entries gathers. */
struct walk_memory {
	ARRAY(struct open_scope) stack;
	ARRAY(struct found_function) functions;
	interval_array function_ranges;
	interval_array function_map;
	interval_array inline_ranges; /* of the functions that are open */
	interval_array inline_maps;   /* those of each closed function, flattened */
	ARRAY(uint64_t) missing;
};

struct worker {
	struct dwarf *dwarf;
	struct debug_file *file; /* the reader's, or the window */
	struct info_window window;
	struct abbrev_table abbrevs;
	struct abbrev_table split_abbrevs;
	struct line_header line_header;
	uint64_t discarded_end; /* how far the unit's discarded sections seem to reach; see is_discarded() */
	struct walk_memory walk;
	struct flattener flattener;
	interval_array ranges;
	struct unit_table table;
	ARRAY(struct dwarf_stretch) stretches;
	struct arena results;
	uint64_t bytes_read;
	/* What has been read of these sections since their pages were last given back. */
	struct span read_info;
	struct span read_lines;
	struct origins origins;
};

void worker_destroy(struct worker *worker);

/* Replaces the table's contents. Damage leaves its scopes or its lines empty, and is noted as a loss. */
must_check struct symv_error *worker_read_unit(struct worker *worker, struct code_unit *unit, struct filter filter,
					       const struct naming_request *request, struct unit_table *table);
must_check struct symv_error *worker_read_whole_unit(struct worker *worker, struct code_unit *unit,
						     struct unit_table *table);
void worker_note_read(struct worker *worker, const struct unit_header *header);
/* Keeps a large file from filling memory. Cheap until enough has been read. */
void worker_release_pages(struct worker *worker);

/* Consumes `err`, as loss_note() does. */
must_check struct symv_error *note_unit_damage(struct dwarf *dwarf, uint64_t offset, struct symv_error *err);

/* These two use the worker's line header. */
must_check struct symv_error *read_scopes(struct worker *worker, const struct unit *unit, struct filter filter,
					  bool inlines, struct unit_table *table);
must_check struct symv_error *read_lines(struct worker *worker, struct filter filter, struct unit_table *table);
