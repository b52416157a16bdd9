/* Comparing the code of a running x86 or arm64 kernel with its file's. A kernel rewrites much of its own code. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/sort.h"
#include "disasm/disasm.h"
#include "elf/elf.h"
#include "identity/identity.h"

/* The places that a file's tables say are rewritten: alternatives, constants set at boot, and relocations. */
struct patch_sites {
	ARRAY(struct keyed) ranges; /* starts and ends, by start */
	bool listed;
};

struct running_code {
	struct span bytes;
	elf_vaddr start; /* where the file has them */
	/* Only what lies in this function is compared, since its start is where decoding can begin. */
	elf_vaddr function;
	uint64_t function_size;
};

/* Fills `sites`, which starts as all zeros, on first use. */
must_check struct symv_error *patches_compare(const struct elf *image, struct patch_sites *sites, struct disasm *disasm,
					      const struct running_code *running, enum identity *ret);
