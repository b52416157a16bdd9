/*
 * A consistent view of the running kernel's symbols: whatever lives through the whole reading is in it exactly once,
 * and all that is in it existed. It takes a bounded number of reads, however fast the kernel changes.
 */
#pragma once

#include "base/notices.h"
#include "kernel/live/code_inventory.h"
#include "kernel/live/module_reading.h"
#include "kernel/watch/feed.h"

struct kernel_reading {
	struct module_reading tables;
	struct code_inventory inventory;
	struct buffer unsure; /* the owners that may lack lines, such as "[xfs], [bpf]" */

	struct kernel_feed *feed; /* NULL without the privilege */
	struct bpf_reader bpf;
};

/* Release it even after a failure. With `copy_code`, BPF functions come with their machine code. */
must_check struct symv_error *kernel_reading_take(bool copy_code, struct kernel_reading *ret);
void kernel_reading_release(struct kernel_reading *reading);

/* A reading in the format of /proc/kallsyms. It warns of the owners that it is unsure of. */
must_check struct symv_error *kernel_reading_table(struct notices *notices, struct blob **ret);

#define KERNEL_READING_UNSURE "the kernel changed during every read of kallsyms, so symbols may be missing from %s"
