/*
 * Frames that follow one another are answered together, because each says something of the others: which side of the
 * kernel's boundary they are on, which are PCs, and whether a file is of the build that ran.
 */
#pragma once

#include "log/answers.h"

struct log_entry {
	struct log_frame frame;
	size_t line; /* the caller's */
	struct log_recalled answer;
};

/* All zeros is the start of a log. */
struct log_stack {
	ARRAY(struct log_entry) entries;
	bool is_whole_log; /* one line, as from someone who asks about one frame */

	/* From the frames that were answered before. */
	bool continues;        /* the line before these held a frame */
	bool in_kernel;        /* and that frame was the kernel's */
	bool has_sizes;        /* and it had a size */
	bool pc_follows;       /* it was a signal's return or an interrupt's entry, or the line said so */
	struct buffer last_pc; /* a call trace repeats the frame that the report began with */
	struct buffer place;
};

void log_stack_release(struct log_stack *stack);
/* Sets the answer of each entry. */
must_check struct symv_error *log_stack_answer(struct log_stack *stack, struct log_answers *answers,
					       const struct log_context *context);
/* For a line without frames. */
void log_stack_end(struct log_stack *stack);

/* sides.c: sets the side of a tracer's frames, and marks the PC at which a process entered the kernel. */
must_check struct symv_error *log_settle_sides(struct log_stack *stack, struct log_answers *answers,
					       const struct log_context *context);
