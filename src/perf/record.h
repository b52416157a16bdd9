/* The kernel's perf event records, from a ring or from a file of either byte order. */
#pragma once

#include <linux/perf_event.h>

#include "base/cursor.h"
#include "model/event.h"
#include "model/sample.h"

/* Newer than the headers that the project must build with. */
#define PERF_TYPE_CALLCHAIN_DEFERRED 22
#define PERF_MARKER_USER_DEFERRED ((uint64_t)-640)
#define PERF_BRANCH_COUNTERS (UINT64_C(1) << 19)

#define PERF_HEADER_SIZE 8
#define PERF_RECORD_SIZE_LIMIT UINT16_MAX
#define PERF_COMM_SIZE 16

/* The fields of a perf_event_attr that decide how its records look. */
struct perf_layout {
	uint64_t sample_type;
	uint64_t read_format;
	uint64_t branch_sample_type;
	uint64_t user_register_mask;
	uint64_t fixed_period; /* of a sample that carries none */
	bool sample_id_all;
	bool big_endian;
	/* Some kernels leave another listener's build ID flag on an MMAP2 record that holds a key. */
	bool has_only_file_keys;
};

struct perf_layout perf_layout_of(const struct perf_event_attr *attr);

struct perf_header {
	uint32_t type;
	uint16_t misc;
	uint16_t size; /* with the header */
};

/* False if the bytes are too few for a header, or its size is. The rest of the record need not be there. */
static inline bool perf_header_decode(struct span bytes, bool big_endian, struct perf_header *ret)
{
	struct cursor c = cursor_over_endian(bytes, big_endian);
	ret->type = cursor_u32(&c);
	ret->misc = cursor_u16(&c);
	ret->size = cursor_u16(&c);
	return ret->size >= PERF_HEADER_SIZE;
}

/* Whose record it is. What the layout leaves out is zero, or SAMPLE_NO_CPU. */
struct perf_origin {
	uint64_t time_ns;
	uint64_t id;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
};

/* Spans point into the record. Strings are spans, since a damaged file need not end them. */
struct perf_sample {
	uint64_t ip;
	uint64_t period;
	uint64_t cgroup_id;
	struct span read_values;
	struct span call_chain; /* 64-bit words in the layout's byte order, as are the registers */
	struct span raw;
	struct span user_registers;
	struct span user_stack; /* only the bytes that the kernel filled */
	bool is_32_bit;
};

struct perf_mmap {
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	struct file_key key; /* zero for MMAP, and when there is a build ID in its place */
	struct span build_id;
	uint32_t protection; /* PROT_*; MMAP gives only whether it is executable */
	uint32_t flags;      /* MAP_* */
	struct span path;
};

struct perf_record {
	struct perf_header header;
	/* For records that name a task, `pid` and `tid` are that task's. */
	struct perf_origin origin;
	union {
		struct perf_sample sample;
		struct perf_mmap mmap; /* MMAP and MMAP2 */
		char comm[PERF_COMM_SIZE];
		struct {
			uint32_t pid;
			uint32_t tid;
		} parent;            /* FORK and EXIT */
		uint64_t lost_count; /* LOST and LOST_SAMPLES */
		uint64_t stream_id;  /* THROTTLE and UNTHROTTLE: the very event, even if it is inherited */
		struct {
			uint64_t start;
			uint32_t size;
			uint16_t type; /* PERF_RECORD_KSYMBOL_TYPE_* */
			bool removed;
			struct span name;
		} ksymbol;
		struct {
			uint16_t type; /* PERF_BPF_EVENT_* */
			uint32_t program_id;
			struct span tag;
		} bpf;
		struct {
			uint64_t address;
			struct span old_bytes;
			struct span new_bytes;
		} text_poke;
		struct {
			uint64_t id;
			struct span path;
		} cgroup;
		struct {
			uint64_t cookie;
			struct span call_chain;
		} deferred;
	};
};

/*
 * `bytes` starts with a record. False if that is cut or malformed. Of other kernel types only the header and origin
 * are filled, and of the perf tool's own types only the header.
 */
must_check bool perf_record_decode(const struct perf_layout *layout, struct span bytes, struct perf_record *ret);
/* Only the header and origin, without walking a sample's fields. */
must_check bool perf_origin_decode(const struct perf_layout *layout, struct span bytes, struct perf_header *ret_header,
				   struct perf_origin *ret);

/* COMM, FORK and EXIT as the model's event, which borrows from the record. False for other types. */
bool perf_record_task_event(const struct perf_record *record, struct event *ret);

/* Whether a mapping with this path has no file behind it, as with a JIT's code. */
bool perf_path_is_anonymous(struct span path);
