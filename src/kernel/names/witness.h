/*
 * The address of a BPF program or a stub is reused at once. Where a recording could have missed its unloading, a list
 * of the kernel's code from after the recording shows that it stayed.
 */
#pragma once

#include "kernel/names/listing.h"

struct symv_capture;

/* Start with all zeros. The caller serializes calls. */
struct kernel_witness {
	struct kernel_listing *running; /* NULL unless it is the recorded boot's */
	bool running_sought;
};

void kernel_witness_release(struct kernel_witness *witness);
/* `table` is the one that names the recording's kernel, or NULL. */
must_check struct symv_error *kernel_witness_lists(struct kernel_witness *witness, const struct symv_capture *capture,
						   const struct kernel_listing *table, const struct object_info *code,
						   bool *ret);
/* Whether the table has that name at that address. A program's name holds a hash of its instructions. */
bool kernel_listing_has_code(const struct kernel_listing *table, const struct object_info *code);
