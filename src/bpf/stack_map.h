/* The contents of a BPF stack map of build IDs: raw entries, or a dump by bpftool. */
#pragma once

#include "base/containers/arena.h"
#include "base/containers/array.h"
#include "base/error.h"
#include "symvault.bpf.h"

/* All zeros is empty. */
struct bpf_stacks {
	ARRAY(struct symv_bpf_stack) stacks;
	struct symv_error *damage; /* the first, if some of the input could not be read */
	struct arena arena;
};

/* Fails if the bytes are of another kind, or damaged before the first stack. */
must_check struct symv_error *bpf_stacks_parse(struct span bytes, const char *name, struct bpf_stacks *ret);
void bpf_stacks_release(struct bpf_stacks *stacks);
/* Whether the bytes start as raw entries do. Text never does, in any encoding. */
bool bpf_stacks_look_raw(struct span bytes);
