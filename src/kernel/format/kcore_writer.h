/* A compact ELF core of kernel code, which perf, gdb and objdump read like /proc/kcore. */
#pragma once

#include "base/io/writer.h"
#include "kernel/format/contents.h"
#include "kernel/format/kcore.h"

struct kcore_alias {
	uint64_t address;
	uint64_t size;
	uint64_t target;
};

struct kcore_plan {
	struct kcore_identity identity;
	ARRAY(struct text_piece) pieces; /* in any order; their bytes are borrowed */
	ARRAY(struct kcore_alias)
	aliases; /* each gets a header that points at its target's bytes, if those are there */
};

static inline void kcore_plan_release(struct kcore_plan *plan)
{
	free(plan->pieces.items);
	free(plan->aliases.items);
}

/* Sorts the pieces, and trims those that overlap. */
must_check struct symv_error *kcore_write(struct kcore_plan *plan, struct writer *writer);
