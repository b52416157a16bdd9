#include "record/sources/deep/program.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/dynamic.h"
#include "base/scope.h"

#define LEAST_RING_SIZE ((size_t)16 << 20)
#define LARGEST_RING_SIZE ((size_t)128 << 20)
#define RING_SIZE_PER_CPU ((size_t)2 << 20)
#define WAKE_BYTES ((size_t)2 << 20)

static int call_bpf(enum bpf_cmd command, union bpf_attr *attr)
{
	return (int)syscall(SYS_bpf, command, attr, sizeof(*attr));
}

#if HAVE_BPF_PROGRAMS

#include <bpf/libbpf.h>

static _Alignas(uint64_t) const uint8_t object_bytes[] = {
#include "copy.bpf.inc"
};

#define LIBBPF_FUNCTIONS(X) \
	X(libbpf_set_print) \
	X(libbpf_num_possible_cpus) \
	X(bpf_object__open_mem) \
	X(bpf_object__load) \
	X(bpf_object__close) \
	X(bpf_object__find_map_by_name) \
	X(bpf_object__find_program_by_name) \
	X(bpf_map__fd) \
	X(bpf_map__set_max_entries) \
	X(bpf_program__fd)

struct libbpf {
#define MEMBER(function) __typeof__(function) *function;
	LIBBPF_FUNCTIONS(MEMBER)
};

static const struct dynamic_symbol libbpf_symbols[] = {
#define SYMBOL(function) DYNAMIC_SYMBOL(struct libbpf, function),
	LIBBPF_FUNCTIONS(SYMBOL)
};

static void *map_memory(int fd, size_t size, int protection, size_t offset)
{
	void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
	return memory == MAP_FAILED ? NULL : memory;
}

static bool load_object(const struct libbpf *lib, struct bpf_object *object, struct deep_program *program)
{
	struct bpf_map *ring = lib->bpf_object__find_map_by_name(object, "symv_pages");
	struct bpf_map *writers = lib->bpf_object__find_map_by_name(object, "symv_writers");
	if (lib->bpf_map__set_max_entries(ring, (uint32_t)program->ring_size) ||
	    lib->bpf_map__set_max_entries(writers, (uint32_t)lib->libbpf_num_possible_cpus()) ||
	    lib->bpf_object__load(object))
		return false;
	int shared = lib->bpf_map__fd(lib->bpf_object__find_map_by_name(object, "symv_shared"));
	int code = lib->bpf_program__fd(lib->bpf_object__find_program_by_name(object, "symv_deep_stack"));
	size_t page = program->page_size;
	program->fd = fcntl(code, F_DUPFD_CLOEXEC, 0);
	program->ring = fcntl(lib->bpf_map__fd(ring), F_DUPFD_CLOEXEC, 0);
	program->shared = map_memory(shared, sizeof(*program->shared), PROT_READ | PROT_WRITE, 0);
	program->consumed = map_memory(program->ring, page, PROT_READ | PROT_WRITE, 0);
	program->produced = map_memory(program->ring, page + 2 * program->ring_size, PROT_READ, page);
	return program->fd >= 0 && program->shared && program->consumed && program->produced;
}

static bool load(struct deep_program *program)
{
	struct libbpf lib;
	auto_error struct symv_error *err =
		dynamic_load("libbpf.so.1", "libbpf1", libbpf_symbols, ARRAY_SIZE(libbpf_symbols), &lib);
	if (err)
		return false;
	/* libbpf prints, and has one setting for the whole process. */
	libbpf_print_fn_t print = lib.libbpf_set_print(NULL);
	struct bpf_object *object = lib.bpf_object__open_mem(object_bytes, sizeof(object_bytes), NULL);
	bool is_loaded = object && load_object(&lib, object, program);
	lib.bpf_object__close(object);
	lib.libbpf_set_print(print);
	return is_loaded;
}

#else

static bool load(struct deep_program *program)
{
	(void)program;
	return false;
}

#endif

/* Far quicker than to let libbpf find out. */
static bool may_create_ring(size_t page_size)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.map_type = BPF_MAP_TYPE_RINGBUF;
	attr.max_entries = (uint32_t)page_size;
	auto_close int fd = call_bpf(BPF_MAP_CREATE, &attr);
	return fd >= 0;
}

bool deep_program_load(uint32_t copied_bytes, struct deep_program *ret)
{
	*ret = (struct deep_program){
		.fd = -1, .ring = -1, .ring_size = LEAST_RING_SIZE, .page_size = (size_t)sysconf(_SC_PAGESIZE)
	};
	size_t wanted_size = MIN((size_t)sysconf(_SC_NPROCESSORS_ONLN) * RING_SIZE_PER_CPU, LARGEST_RING_SIZE);
	while (ret->ring_size < wanted_size)
		ret->ring_size *= 2;
	if (!may_create_ring(ret->page_size) || !load(ret)) {
		deep_program_release(ret);
		return false;
	}
	ret->shared->copied_bytes = copied_bytes;
	ret->shared->wake_bytes = WAKE_BYTES;
	ret->shared->bpf_call_number = SYS_bpf;
	return true;
}

void deep_program_release(struct deep_program *program)
{
	if (program->shared)
		munmap(program->shared, sizeof(*program->shared));
	if (program->consumed)
		munmap((void *)program->consumed, program->page_size);
	if (program->produced)
		munmap((void *)program->produced, program->page_size + 2 * program->ring_size);
	close_scoped(&program->fd);
	close_scoped(&program->ring);
}

void deep_program_drain(struct deep_program *program, deep_record_visitor *visit, void *context)
{
	const uint8_t *bytes = (const uint8_t *)program->produced + program->page_size;
	for (uint64_t position = *program->consumed, end = *program->produced; position < end;) {
		const uint8_t *header = bytes + (position & (program->ring_size - 1));
		uint32_t length = *(const _Atomic uint32_t *)header;
		if (length & BPF_RINGBUF_BUSY_BIT)
			return;
		/* The others were discarded, or only woke us. */
		if (!(length & BPF_RINGBUF_DISCARD_BIT) && length >= offsetof(struct deep_record, bytes))
			visit(context, (const struct deep_record *)(header + BPF_RINGBUF_HDR_SZ),
			      length - offsetof(struct deep_record, bytes));
		position += BPF_RINGBUF_HDR_SZ + (length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT); /* whole words */
		atomic_store_explicit(program->consumed, position, memory_order_release);
	}
}

static bool is_tracing_program(uint32_t id)
{
	union bpf_attr attr;
	memset(&attr, 0, sizeof(attr));
	attr.prog_id = id;
	auto_close int fd = call_bpf(BPF_PROG_GET_FD_BY_ID, &attr);
	uint32_t type = BPF_PROG_TYPE_UNSPEC; /* the first member of bpf_prog_info */
	attr.info.bpf_fd = (uint32_t)fd;
	attr.info.info_len = sizeof(type);
	attr.info.info = (uintptr_t)&type;
	return fd >= 0 && call_bpf(BPF_OBJ_GET_INFO_BY_FD, &attr) == 0 &&
	       (type == BPF_PROG_TYPE_KPROBE || type == BPF_PROG_TYPE_TRACEPOINT);
}

bool deep_program_would_hide_samples(struct deep_program *program)
{
	while (!program->shared->saw_map_call) {
		union bpf_attr attr;
		memset(&attr, 0, sizeof(attr));
		attr.start_id = program->last_seen_id;
		if (call_bpf(BPF_PROG_GET_NEXT_ID, &attr))
			return errno != ENOENT;
		if (is_tracing_program(attr.next_id))
			break;
		program->last_seen_id = attr.next_id;
	}
	return true;
}
