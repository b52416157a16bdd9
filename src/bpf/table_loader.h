/* Loading the file table's BPF programs, with a libbpf that is itself loaded on first use. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct bpf_table_handles {
	int map;
	int key_program;
	/* Whether the hooks that notice writes are attached. Kernels that cannot attach them do without them. */
	bool guarded;
};

/* The maps and the hooks are pinned in `dir`, or taken from there. With NULL, nothing is pinned or attached. */
must_check struct symv_error *bpf_table_load(const char *dir, struct bpf_table_handles *ret);
