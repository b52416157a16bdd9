/*
 * Reading passes from /proc/kallsyms. Nearly all of a read goes on the core kernel's lines, which never change and
 * cannot be skipped. A descriptor that is parked just before their end gives a new module's lines at once.
 */
#pragma once

#include <stdatomic.h>

#include "kernel/live/kallsyms_pass.h"

struct kallsyms_file {
	int parked;       /* or -1 */
	size_t core_size; /* known after the first pass, which alone has all of the core's lines */
};

#define KALLSYMS_FILE_INIT ((struct kallsyms_file){ .parked = -1 })

void kallsyms_file_release(struct kallsyms_file *file);
/* Does the slow part of the next pass, unless `*cancel` becomes true. */
must_check struct symv_error *kallsyms_file_park(struct kallsyms_file *file, const atomic_bool *cancel);
/* Release the pass even after a failure. */
must_check struct symv_error *kallsyms_file_read(struct kallsyms_file *file, struct kallsyms_pass *ret);
