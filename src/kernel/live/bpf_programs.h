/* What the kernel tells about a loaded BPF program, and only while it is loaded. It needs CAP_SYS_ADMIN. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/blob.h"
#include "kernel/format/btf.h"

#define BPF_PROGRAM_PREFIX "bpf_prog_"

struct bpf_function {
	uint32_t program_id;
	uint32_t size;
	uint64_t start;
	char *symbol;       /* as kallsyms spells it */
	struct blob *lines; /* CONTENT_LINES; NULL without BTF */
	struct blob *code;  /* CONTENT_TEXT; NULL unless it was asked for */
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
};

void bpf_reader_release(struct bpf_reader *reader);
/* Appends nothing if the program is gone, is interpreted, or has its addresses hidden. */
must_check struct symv_error *bpf_read_program(struct bpf_reader *reader, uint32_t id, struct bpf_functions *ret);
/* Oldest first. No program that stays loaded is missed. `*ret_listed` is false if the kernel refused the list. */
must_check struct symv_error *bpf_read_programs(struct bpf_reader *reader, struct bpf_functions *ret, bool *ret_listed);
