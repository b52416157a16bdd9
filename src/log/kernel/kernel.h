/*
 * The kernel's frames in a log. Most name their symbols, so a debug file is enough, whatever KASLR did: kernel.c. Raw
 * ones are in addresses.c, and those that a tracer misnamed in false_names.c. images.c and modules.c find the files.
 */
#pragma once

#include "log/kernel/images.h"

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

/* The rest is shared by the files of those two. */

/* Higher is better, and zero rules the function out. */
int log_function_fit(const struct image_function *function, const struct log_frame *frame,
		     const struct log_context *context);
/* `address` is as it was logged. `logged_name` is NULL for a frame that the log does not name. */
must_check struct symv_error *log_add_image_place(struct log_image *image, elf_vaddr address, bool exact,
						  const char *logged_name, struct log_answer *answer);
/* Notes whether a call comes before a return address, and whether it is a tracepoint's. */
must_check struct symv_error *log_note_call(struct log_sources *sources, struct log_image *image, elf_vaddr address,
					    struct log_answer *answer);
/* For a tracer's frame that nothing holds. If its offset is past its symbol, the answer says so and what it is. */
must_check struct symv_error *log_repair_name(struct log_kernel *kernel, const struct log_context *context,
					      const struct log_frame *frame, struct log_image *image,
					      struct log_answer *answer);
