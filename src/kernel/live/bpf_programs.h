/* What the kernel tells about a loaded BPF program, and only while it is loaded. It needs CAP_SYS_ADMIN. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/blob.h"
#include "kernel/format/btf.h"

#define BPF_PROGRAM_PREFIX "bpf_prog_"
#define BPF_TRAMPOLINE_PREFIX "bpf_trampoline_"

struct bpf_function {
	uint32_t program_id;
	uint32_t size;
	uint64_t start;
	char *symbol;          /* as kallsyms spells it */
	struct blob *lines;    /* CONTENT_LINES; NULL without BTF */
	struct blob *code;     /* CONTENT_TEXT; NULL unless it was asked for */
	bool needs_trampoline; /* its kind of program is called through one */
};

/* All zeros is empty. */
struct bpf_functions {
	struct bpf_function *items;
	size_t count;
	size_t capacity;
};

void bpf_functions_release(struct bpf_functions *functions);

/* Start with all zeros but `copy_code`. */
struct bpf_reader {
	bool copy_code;
	/* Programs of one object file share their BTF, and come one after another. */
	uint32_t btf_id;
	struct blob *btf_bytes;
	struct btf btf;
	/* The kernel's own, which is read for the first trampoline. */
	struct buffer kernel_bytes;
	struct btf kernel_btf;
};

void bpf_reader_release(struct bpf_reader *reader);
/* Appends nothing if the program is gone, is interpreted, or has its addresses hidden. */
must_check struct symv_error *bpf_read_program(struct bpf_reader *reader, uint32_t id, struct bpf_functions *ret);
/* Oldest first. No program that stays loaded is missed. `*ret_listed` is false if the kernel refused the list. */
must_check struct symv_error *bpf_read_programs(struct bpf_reader *reader, struct bpf_functions *ret, bool *ret_listed);
/* CONTENT_LINES that name a trampoline "bpf_trampoline_KEY[HOOKED]". NULL for other code, or if that is not known. */
must_check struct symv_error *bpf_read_trampoline(struct bpf_reader *reader, const char *symbol, struct blob **ret);

/* What net.core.bpf_jit_kallsyms keeps unnamed, given the result of bpf_read_programs(). NULL if nothing. */
const char *bpf_hidden_code_advice(const struct bpf_functions *functions, bool listed);
