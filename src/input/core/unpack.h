/* A core as systemd-coredump stores it: compressed with zstd, or in older versions with lz4 or xz. */
#pragma once

#include "input/input.h"

/* Whether these first bytes are those of a compressed file, which may hold a core. */
bool core_may_be_packed(struct span start);
/* Inflates it into a sparse scratch file, and opens that. Leaves `ret` alone if it holds something else. */
must_check struct symv_error *core_input_open_packed(struct blob *file, const char *name, struct notices *notices,
						     struct input **ret);
