/*
 * A filter for logs: every line passes through, and one that holds frames gains their places.
 *
 * dialects/ turns a line into frames and facts. context.c spreads the facts over the lines that they hold for, and
 * kernel/code_lines.c reads the Code: lines. stack.c and sides.c then settle what neighbouring frames say of each
 * other, and answers.c sends each frame to kernel/ or user/, which find its file, check it, and name the frame.
 */
#pragma once

#include "base/io/writer.h"

struct log_filter;

struct log_options {
	struct symv_capture_opts sources;
	uint32_t pid; /* the process that raw addresses are of; zero if the log or the sources must tell */
};

/* Destroy the filter even after a failure. */
must_check struct symv_error *log_filter_create(struct symv_store *store, const struct log_options *options,
						struct log_filter **ret);
void log_filter_destroy(struct log_filter *filter);

/* Whole lines. What a later one of them says, such as the kernel's release or offset, also serves the earlier ones. */
must_check struct symv_error *log_filter_lines(struct log_filter *filter, struct span lines, struct writer *writer);
/* As symv_capture_damage(). */
const char *log_filter_damage(const struct log_filter *filter);
