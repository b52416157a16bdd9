/*
 * Stacks that BPF programs took, from a file. stack_map.c tells the forms apart and reads the bytes of a map's values.
 * bpftool.c reads dumps of maps and other records with named members, and bpftrace.c that tool's JSON. Each of them
 * hands its stacks, with what it knows of their origin, to parser.h.
 */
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

/*
 * `key` is as in struct symv_bpf_stacks_opts. Fails if the bytes are of another kind, or damaged before the first
 * stack.
 */
must_check struct symv_error *bpf_stacks_parse(struct span bytes, const char *name, const char *key,
					       struct bpf_stacks *ret);
void bpf_stacks_release(struct bpf_stacks *stacks);
/* Whether the bytes start as a map's value does. Text never does, in any encoding. */
bool bpf_stacks_look_raw(struct span bytes);
