/* The kernel's frames in a log. They name their symbols, so a debug file is enough, whatever KASLR did. */
#pragma once

#include "log/answer.h"

struct log_kernel;

must_check struct symv_error *log_kernel_create(struct log_sources *sources, struct log_kernel **ret);
void log_kernel_destroy(struct log_kernel *kernel);

/* For LOG_FRAME_KERNEL and LOG_FRAME_SYMBOL. */
must_check struct symv_error *log_kernel_symbol(struct log_kernel *kernel, const struct log_context *context,
						const struct log_frame *frame, struct log_answer *answer);
/*
 * For an address that is not known to be a process's. `location` is where the sources put it. `named` is a frame of the
 * same report that they must agree with; without a symbol, there is none.
 */
must_check struct symv_error *log_kernel_address(struct log_kernel *kernel, const struct log_context *context,
						 const struct log_frame *named, const struct symv_location *location,
						 struct log_answer *answer);
