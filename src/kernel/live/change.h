/* A change to the running kernel's code, as the kernel reports it. */
#pragma once

#include "kernel/live/bpf_programs.h"

enum change_kind {
	CHANGE_CODE_ADDED, /* a BPF function or trampoline, or a stub */
	CHANGE_CODE_REMOVED,
	CHANGE_PROGRAM_LOADED, /* follows the addition of its functions */
	CHANGE_MODULE_LOADED,  /* just before its init function runs */
	CHANGE_MODULE_FREED,   /* just after its exit function */
	CHANGE_LOST,           /* anything may have happened until `end_ns` */
};

struct kernel_change {
	enum change_kind kind;
	uint64_t time_ns;
	uint64_t end_ns;
	uint64_t start;
	uint32_t size;
	bool is_bpf;
	char *name;
	uint32_t program_id;
	struct bpf_functions functions; /* of the program; left for the receiver to fill */
	size_t arrival;                 /* orders equal times */
};

struct kernel_changes {
	struct kernel_change *items;
	size_t count;
	size_t capacity;
};

void kernel_changes_release(struct kernel_changes *changes);
