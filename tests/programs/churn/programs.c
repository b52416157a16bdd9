/* BPF programs that are made on the spot, each with its own names and source file. */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "churn.h"

enum {
	FUNCTIONS = 2,
	LINES = 4,
	OUTER_STEPS = 40,
	INNER_STEPS = 80,
	INNER_START = 1 + OUTER_STEPS + 3,
	LENGTH = INNER_START + 1 + INNER_STEPS + 1,
};

struct program {
	int fd;
	uint32_t id;
	char names[FUNCTIONS][64];
	char file[80];
};

/* A kernel function. */
struct target {
	int id;
	int module_btf; /* a descriptor, or zero */
};

static struct bpf_insn *add_arithmetic(struct bpf_insn *next, int seed, int steps)
{
	*next++ = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = seed };
	for (int i = 0; i < steps; i++)
		*next++ = (struct bpf_insn){ .code = BPF_ALU64 | (i % 2 ? BPF_DIV : BPF_XOR) | BPF_K, .imm = 1001 + i };
	return next;
}

static void write_code(struct bpf_insn *next, int seed)
{
	next = add_arithmetic(next, seed, OUTER_STEPS);
	*next++ = (struct bpf_insn){ .code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = 2 };
	*next++ = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K };
	*next++ = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	next = add_arithmetic(next, seed, INNER_STEPS);
	*next = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
}

/* Logs each function's place, and where each of its lines starts. The program cannot have run before this. */
static void log_program(struct program *program, const struct bpf_line_info *lines, bool stable)
{
	uint64_t addresses[FUNCTIONS], line_addresses[LINES];
	uint32_t sizes[FUNCTIONS];
	uint64_t tags[FUNCTIONS];
	struct bpf_prog_info info = {
		.nr_jited_ksyms = FUNCTIONS,
		.jited_ksyms = (uintptr_t)addresses,
		.nr_jited_func_lens = FUNCTIONS,
		.jited_func_lens = (uintptr_t)sizes,
		.nr_prog_tags = FUNCTIONS,
		.prog_tags = (uintptr_t)tags,
		.nr_jited_line_info = LINES,
		.jited_line_info_rec_size = sizeof(uint64_t),
		.jited_line_info = (uintptr_t)line_addresses,
	};
	uint32_t info_size = sizeof(info);
	require(bpf_obj_get_info_by_fd(program->fd, &info, &info_size) == 0, "describe the program");
	program->id = info.id;
	memcpy(&tags[0], info.tag, sizeof(tags[0])); /* kallsyms has the first function under the whole program's tag */
	for (int i = 0; i < FUNCTIONS; i++)
		printf("{\"kind\":\"bpf\",\"stable\":%s,\"from\":%" PRIu64 ",\"start\":%" PRIu64 ",\"size\":%u,"
		       "\"symbol\":\"bpf_prog_%016" PRIx64 "_%s\",\"function\":\"%s\",\"file\":\"%s\","
		       "\"lines\":[[%" PRIu64 ",%u],[%" PRIu64 ",%u]]}\n",
		       stable ? "true" : "false", now_ns(), addresses[i], sizes[i], __builtin_bswap64(tags[i]),
		       program->names[i], program->names[i], program->file, line_addresses[2 * i],
		       BPF_LINE_INFO_LINE_NUM(lines[2 * i].line_col), line_addresses[2 * i + 1],
		       BPF_LINE_INFO_LINE_NUM(lines[2 * i + 1].line_col));
}

/* With a `traced` kernel function it is an fentry program, and otherwise a socket filter. */
static struct program load(const struct options *options, unsigned int number, bool stable, struct target traced)
{
	static const uint32_t line_starts[LINES] = { 0, OUTER_STEPS / 2, INNER_START, INNER_START + INNER_STEPS / 2 };
	const char *kind = stable ? "_stable" : "";
	struct program program;
	/* Longer than the 15 bytes of a program's own name, so that only BTF has them whole. */
	snprintf(program.names[0], sizeof(program.names[0]), "%s%s_outer_function_%u", options->prefix, kind, number);
	snprintf(program.names[1], sizeof(program.names[1]), "%s%s_inner_function_%u", options->prefix, kind, number);
	snprintf(program.file, sizeof(program.file), "/src/%s%s_%u.bpf.c", options->prefix, kind, number);

	struct btf *btf = btf__new_empty();
	int prototype = btf__add_func_proto(btf, btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED));
	struct bpf_func_info functions[FUNCTIONS];
	for (int i = 0; i < FUNCTIONS; i++)
		functions[i] = (struct bpf_func_info){
			line_starts[2 * i], (uint32_t)btf__add_func(btf, program.names[i], BTF_FUNC_STATIC, prototype)
		};
	struct bpf_line_info lines[LINES];
	for (unsigned int i = 0; i < LINES; i++)
		lines[i] = (struct bpf_line_info){ line_starts[i], (uint32_t)btf__add_str(btf, program.file),
						   (uint32_t)btf__add_str(btf, "step();"), (10 * (i + 1)) << 10 | 2 };
	require(btf__load_into_kernel(btf) == 0, "load BTF");

	struct bpf_insn code[LENGTH];
	write_code(code, (int)number);
	LIBBPF_OPTS(bpf_prog_load_opts, opts, .prog_btf_fd = (uint32_t)btf__fd(btf), .func_info = functions,
		    .func_info_cnt = FUNCTIONS, .func_info_rec_size = sizeof(functions[0]), .line_info = lines,
		    .line_info_cnt = LINES, .line_info_rec_size = sizeof(lines[0]),
		    .attach_btf_id = (uint32_t)traced.id, .attach_btf_obj_fd = (uint32_t)traced.module_btf,
		    .expected_attach_type = traced.id ? BPF_TRACE_FENTRY : 0);
	program.fd = bpf_prog_load(traced.id ? BPF_PROG_TYPE_TRACING : BPF_PROG_TYPE_SOCKET_FILTER, "churn", "GPL",
				   code, LENGTH, &opts);
	require(program.fd >= 0, "load a program");
	btf__free(btf);
	log_program(&program, lines, stable);
	return program;
}

static struct program load_plain(unsigned int number)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
	struct program program = { 0 };
	snprintf(program.names[0], BPF_OBJ_NAME_LEN, "plain%u", number);
	program.fd = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, program.names[0], "GPL", code, 2, NULL);
	uint64_t address, tag;
	struct bpf_prog_info info = { .nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&address };
	uint32_t info_size = sizeof(info);
	require(program.fd >= 0 && bpf_obj_get_info_by_fd(program.fd, &info, &info_size) == 0, "load a program");
	program.id = info.id;
	memcpy(&tag, info.tag, sizeof(tag));
	printf("{\"kind\":\"bpf\",\"from\":%" PRIu64 ",\"start\":%" PRIu64 ",\"size\":%u,"
	       "\"symbol\":\"bpf_prog_%016" PRIx64 "_%s\"}\n",
	       now_ns(), address, info.jited_prog_len, __builtin_bswap64(tag), program.names[0]);
	return program;
}

void run_program(const struct job *job)
{
	int fd = bpf_prog_get_fd_by_id(job->program_id);
	require(fd >= 0, "open the program");
	char packet[64] = { 0 };
	/* On a crowded host, a life can pass with hardly a sample. */
	int rounds_owed = job->attached ? 400 : 0;
	do {
		LIBBPF_OPTS(bpf_test_run_opts, opts, .data_in = packet, .data_size_in = sizeof(packet), .repeat = 500);
		require(job->attached || bpf_prog_test_run_opts(fd, &opts) == 0, "run the program");
		for (int i = 0; job->attached && i < 200; i++)
			syscall(SYS_getppid);
	} while (rounds_owed-- > 0 || now_ns() < job->until_ns);
	close(fd);
}

void churn_programs(const struct options *options)
{
	for (unsigned int i = 0; i < options->stable; i++)
		load(options, i, true, (struct target){ 0 });
	int *queue = calloc(options->queue, sizeof(*queue));
	for (unsigned int i = 0; keep_going(options, i); i++) {
		int *oldest = &queue[i % options->queue];
		if (*oldest)
			close(*oldest);
		struct program program = options->plain ? load_plain(i) : load(options, i, false, (struct target){ 0 });
		*oldest = program.fd;
		live(options, (struct job){ .program_id = program.id });
	}
	free(queue);
}

static struct target find_function(const char *name)
{
	struct btf *kernel = btf__load_vmlinux_btf();
	struct target target = { btf__find_by_name_kind(kernel, name, BTF_KIND_FUNC) };
	for (uint32_t id = 1; target.id <= 0; target.module_btf = bpf_btf_get_fd_by_id(id)) {
		require(bpf_btf_get_next_id(id, &id) == 0, "find the function to trace");
		struct btf *module = btf__load_from_kernel_by_id_split(id, kernel);
		target.id = module ? btf__find_by_name_kind(module, name, BTF_KIND_FUNC) : 0;
	}
	return target;
}

void churn_trampolines(const struct options *options)
{
	struct target traced = find_function(options->operand_count ? options->operands[0] : "__task_pid_nr_ns");
	for (unsigned int i = 0; keep_going(options, i); i++) {
		struct program program = load(options, i, false, traced);
		printf("{\"kind\":\"trampoline\",\"from\":%" PRIu64 ",\"btf_id\":%d}\n", now_ns(), traced.id);
		int link = bpf_raw_tracepoint_open(NULL, program.fd);
		require(link >= 0, "attach the program");
		printf("{\"kind\":\"attached\",\"from\":%" PRIu64 "}\n", now_ns());
		live(options, (struct job){ .program_id = program.id, .attached = true });
		close(link);
		close(program.fd);
	}
}
