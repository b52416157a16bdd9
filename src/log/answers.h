/* Sends each frame to the part that can answer it, and remembers the answer, since logs repeat their frames. */
#pragma once

#include "log/kernel/images.h"
#include "log/user/user.h"

struct log_recalled {
	const char *text; /* "" if the frame gains nothing */
	struct log_findings findings;
};

/* Set the first three, and zero the rest. */
struct log_answers {
	struct log_sources *sources;
	struct log_kernel *kernel;
	struct log_user *user;

	struct intern_table questions;
	ARRAY(struct log_recalled) known; /* numbered like `questions` */
	struct buffer question;
	uint64_t epoch; /* raise it when the same question can get another answer */

	/* The symbol, address, offset and size of the last frame of the core kernel that this report named. */
	struct log_frame named;
	struct buffer named_symbol;
};

void log_answers_release(struct log_answers *answers);
/* The text lasts until the next log_answers_trim(). */
must_check struct symv_error *log_recall(struct log_answers *answers, const struct log_context *context,
					 const struct log_frame *frame, struct log_recalled *ret);
/* Forgets everything once much is known, so that a log without end needs no memory without end. */
void log_answers_trim(struct log_answers *answers);
/* Appends what tells a frame's place from any other. */
void log_encode_place(struct buffer *out, const struct log_frame *frame);
