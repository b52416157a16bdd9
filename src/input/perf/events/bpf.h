/* The BPF programs that perf read from the kernel, with their BTF. */
#pragma once

#include "input/perf/file.h"
#include "kernel/format/btf.h"

struct perf_bpf_program {
	uint32_t id;
	uint32_t btf_id;
	uint64_t load_time_ns; /* on CLOCK_BOOTTIME */
	uint32_t function_count;
	uint32_t type_size; /* of one entry in `types` */
	uint32_t line_size;
	struct span starts;
	struct span sizes;
	struct span types;
	struct span lines;
	struct span line_addresses;
};

/* All zeros is empty. */
struct perf_bpf {
	ARRAY(struct perf_bpf_program) programs;
	ARRAY(struct btf) types;
	struct map type_indexes; /* by BTF ID */
};

must_check struct symv_error *perf_bpf_read(const struct perf_file *file, struct perf_bpf *ret);
void perf_bpf_release(struct perf_bpf *bpf);

struct perf_bpf_function {
	uint64_t start;
	uint32_t size;
	uint32_t type_id;
};

struct perf_bpf_function perf_bpf_function(const struct perf_bpf_program *program, uint32_t index);
/*
 * CONTENT_LINES; NULL without BTF. Ask for a program's functions in order, with `*next_line` starting at zero: their
 * rows are in one list.
 */
must_check struct symv_error *perf_bpf_lines(const struct perf_bpf *bpf, const struct perf_bpf_program *program,
					     const struct perf_bpf_function *function, size_t *next_line,
					     struct blob **ret);
