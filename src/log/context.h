/*
 * Which kernel and process each line of a log is from. An oops names its release after its first frames, and a panic
 * gives the kernel's offset last, so facts reach back as well as forward.
 */
#pragma once

#include "log/answer.h"

/* The context from one line up to the next change. */
struct log_stretch {
	const uint8_t *start;
	struct log_context context;
	struct log_facts facts; /* of its first line; the text of its spans is gone, but for a file and its build ID */
};

/* All zeros is the start of a log. */
struct log_contexts {
	ARRAY(struct log_stretch) stretches; /* of the last lines that were read; never empty after that */
	struct log_context carried;
	struct intern_table strings;
	struct buffer plain_line;
	/* The files of the process whose crash is being read. */
	struct intern_table file_names;
	ARRAY(struct span) file_ids; /* numbered like the names */
};

void log_contexts_release(struct log_contexts *contexts);
/* Equal strings in the contexts have equal pointers. */
must_check struct symv_error *log_contexts_read(struct log_contexts *contexts, struct span lines);
/* Call it as the lines reach each stretch. */
must_check struct symv_error *log_contexts_enter(struct log_contexts *contexts, const struct log_stretch *stretch);
/* The build ID that an earlier line gave a file, in hex. Empty if there is none. */
struct span log_file_id(const struct log_contexts *contexts, struct span path);
