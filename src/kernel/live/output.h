/* Where the running kernel's code is described to, and what its parts share for that. */
#pragma once

#include "kernel/describe.h"
#include "kernel/format/kcore.h"
#include "kernel/live/code_inventory.h"

#define KERNEL_HAS_NO_NAMES "kernel addresses have no names"

struct kernel_output {
	struct event_sink *sink;
	bool copy_code;
	struct kcore *kcore; /* NULL until it is needed, or if it cannot be read */
	bool kcore_tried;
	struct bpf_reader bpf; /* for what trampolines hook */
};

/* With `copy_code`, it fails if /proc/kcore cannot be read. */
must_check struct symv_error *kernel_output_init(struct kernel_output *output, struct event_sink *sink, bool copy_code);
void kernel_output_release(struct kernel_output *output);

/* NULL if /proc/kcore cannot be read. */
const struct kcore *kernel_output_kcore(struct kernel_output *output);
/* The range as CONTENT_TEXT; NULL if code is not copied, or the kcore lacks it. */
must_check struct symv_error *kernel_output_read_code(const struct kernel_output *output, uint64_t start, uint64_t size,
						      struct blob **ret);

/* The core kernel, from the first pass. */
must_check struct symv_error *kernel_output_core(struct kernel_output *output, struct blob *core_lines);
must_check struct symv_error *kernel_output_unmap(const struct kernel_output *output, uint64_t time_ns, uint64_t start,
						  uint64_t size);
must_check printf_like(2, 3) struct symv_error *kernel_output_note(const struct kernel_output *output,
								   const char *format, ...);
/* A note that reads "WHAT: the cause", if there is one. Consumes it, and passes on only a lack of memory. */
must_check struct symv_error *kernel_output_excuse(const struct kernel_output *output, const char *what,
						   struct symv_error *cause);
/* Notes what the inventory could not see. */
must_check struct symv_error *kernel_output_inventory_notes(const struct kernel_output *output,
							    const struct code_inventory *inventory);
