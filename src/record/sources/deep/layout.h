/* What the BPF program and the recorder share. */
#pragma once

#include "record/interpreters/slots.h"

enum {
	DEEP_PAGE_SIZE = 4096,
	/* A deeper stack is left alone, since copying it would slow the program too much. */
	DEEP_STACK_LIMIT = 1 << 20,
	DEEP_HINT_SLOTS = 1 << 12,
	DEEP_HINT_SHIFT = 16,
	DEEP_THREAD_SLOTS = 1 << 12,
	DEEP_PIECES = 1, /* in place of an address: the bytes are pieces of an interpreter's memory, of any length */
};

/* The interrupt in which a page was copied. */
struct deep_origin {
	__u64 time_ns;
	__u32 tid;
	__u16 cpu;
	__u16 is_sample_time; /* before Linux 6.3 a sample gets its time only after the program has run */
};

/* A record of the ring. The pages of one stack come in the order of their addresses. */
struct deep_record {
	struct deep_origin origin;
	__u64 stack_pointer;
	__u64 address;
	__u8 bytes[DEEP_PAGE_SIZE];
};

/* Where a stack ends that is not a thread's own, such as a coroutine's. A wrong one costs only time. */
struct deep_hint {
	__u64 key;
	__u64 end;
};

struct deep_shared {
	__u64 copied_bytes; /* by the sample itself */
	__u64 wake_bytes;
	__u64 bpf_call_number;
	__u64 saw_map_call;
	__u64 last_empty_ns; /* when no page of a deep stack could be sent */
	struct deep_hint hints[DEEP_HINT_SLOTS];
	__u64 thread_states[DEEP_THREAD_SLOTS]; /* by tid: where an interpreter had the thread last time */
	struct interpreter_slots interpreters;
};

static inline __u64 deep_hint_key(__u32 pid, __u64 stack_pointer)
{
	return (__u64)pid << 40 ^ stack_pointer >> DEEP_HINT_SHIFT;
}

static inline __u64 deep_hint_slot(__u64 key)
{
	return key * 0x9e3779b97f4a7c15 >> 32 & (DEEP_HINT_SLOTS - 1);
}
