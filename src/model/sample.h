/* A sample or trace event as it was recorded: addresses, not names. */
#pragma once

#include "base/error.h"
#include "base/span.h"
#include "model/frame.h"

enum sample_flags {
	SAMPLE_TRUNCATED = 1 << 0, /* the stack is known to stop short */
};

/* Why a stack stops short, which decides the remedy. The values are stored in captures. */
enum truncation {
	TRUNCATION_UNKNOWN = 0,
	TRUNCATION_DEPTH_LIMIT = 1,
	TRUNCATION_STACK_BYTES = 2, /* deeper than the bytes that were copied */
	TRUNCATION_NO_FRAME_POINTERS = 3,
	TRUNCATION_NO_TABLES = 4,
	TRUNCATION_NO_FILE = 5,
	TRUNCATION_CORRUPT = 6,
	TRUNCATION_FELL_BEHIND = 7,  /* the recorder's unwinder could not keep up */
	TRUNCATION_EXEC = 8,         /* the process was replacing its stack */
	TRUNCATION_UNSUPPORTED = 9,  /* a machine that has no unwinder */
	TRUNCATION_OTHER_STACK = 10, /* it goes on in memory that nothing could copy */
	TRUNCATION_COPY_LIMIT = 11,  /* the kernel would copy no more with a sample */
	TRUNCATION_UNWIND_LIMIT = 12,
	TRUNCATION_NO_MAPPING = 13,
	TRUNCATION_32_BIT = 14,
	TRUNCATION_NOT_DUMPED = 15,  /* it goes on in memory that a core dump lacks */
	TRUNCATION_INTERPRETER = 16, /* at an interpreted frame that is damaged, or half made */
	TRUNCATION_COUNT
};

#define SAMPLE_NO_CPU UINT32_MAX
#define SAMPLE_LOST_SOME UINT32_MAX

/* Holds no pointer: a report keeps it verbatim between its two passes. */
struct sample_head {
	uint64_t time_ns;
	uint64_t period;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint16_t type;      /* an index into the recording's sample_types */
	uint8_t flags;      /* enum sample_flags */
	uint8_t truncation; /* enum truncation */
	/* Only trace.dat has these. */
	uint32_t lost_before; /* the events that its CPU dropped just before it */
	uint16_t instance;    /* an index into the recording's instance_names */
	/* The signal that a core dump's thread took, if any. The sample's text is then its cause. */
	uint16_t signal;
};

/* "SIGSEGV", as x86-64 and arm64 number them. NULL for zero. */
const char *signal_name(uint16_t number);

/* The user registers and the top of the user stack, to unwind from. */
struct user_state {
	uint64_t register_mask;    /* in perf's numbering for the machine */
	const uint64_t *registers; /* one for each bit of the mask */
	bool is_32_bit;
	struct span stack; /* from the stack pointer up */
	bool is_for_chain; /* no copy was asked for: the registers only help to check the chain */
	bool is_of_core;   /* the view has all of the process's mappings, and whatever memory was dumped */
	bool stack_lasts;  /* its bytes stay valid until the input is destroyed */
};

/* Why a thread was not running. The values are stored in captures. */
enum wait_state {
	WAIT_UNKNOWN = 0,
	WAIT_SLEEPING = 1,
	WAIT_IO = 2,       /* uninterruptible */
	WAIT_RUNNABLE = 3, /* for a CPU */
	WAIT_STATE_COUNT
};

/* The sample's time is when the thread stopped running, and its period how long it took to run again. */
struct sample_wait {
	uint8_t state; /* enum wait_state */
	/* The thread that ended the wait. Its tid is zero and its name NULL if it is unknown. */
	uint32_t waker_pid;
	uint32_t waker_tid;
	const char *waker_comm; /* when the source knows it better than the timeline does */
};

enum text_address_flags {
	TEXT_ADDRESS_WITH_OFFSET = 1 << 0, /* the name is followed by the offset in its symbol */
	TEXT_ADDRESS_BARE = 1 << 1,        /* without a name, it has no 0x */
};

/* A place in a trace event's text where the name of a kernel address belongs. */
struct text_address {
	uint64_t address;
	uint32_t position;
	uint32_t flags; /* enum text_address_flags */
};

/* Whatever a sample points to is borrowed for the one call. */
struct sample {
	struct sample_head head;
	const struct frame *frames; /* leaf first; kernel frames come before user ones */
	uint32_t depth;
	bool has_raw_chain;            /* its user frames are the kernel's walk by frame pointers, still unchecked */
	const struct user_state *user; /* when the user frames are still to be unwound */
	const char *comm;              /* when the source knows it better than the timeline does */
	struct span text;              /* of a trace event */
	const struct text_address *text_addresses; /* in the order of their positions */
	uint32_t text_address_count;
	struct sample_wait wait; /* for a type with UNIT_WAIT_TIME */
};

#define SAMPLE_DEPTH_LIMIT 8192

static inline void sample_mark_truncated(struct sample *sample, enum truncation why)
{
	sample->head.flags |= SAMPLE_TRUNCATED;
	sample->head.truncation = (uint8_t)why;
}

static inline void sample_mark_whole(struct sample *sample)
{
	sample->head.flags &= (uint8_t)~SAMPLE_TRUNCATED;
	sample->head.truncation = 0;
}

/* Then it stands for time that was measured, and is no sample. */
static inline bool sample_is_unsampled(const struct sample *sample)
{
	return sample->depth && sample->frames[0].kind == FRAME_MARKER && sample->frames[0].value == MARKER_UNSAMPLED;
}

/* How many frames come before the first of the process's own. */
static inline uint32_t sample_kernel_depth(const struct sample *sample)
{
	uint32_t depth = 0;
	while (depth < sample->depth && sample->frames[depth].kind != FRAME_USER)
		depth++;
	return depth;
}

static inline void sample_limit_depth(struct sample *sample)
{
	if (sample->depth <= SAMPLE_DEPTH_LIMIT)
		return;
	sample->depth = SAMPLE_DEPTH_LIMIT;
	sample_mark_truncated(sample, TRUNCATION_DEPTH_LIMIT);
}

struct sample_sink {
	struct symv_error *(*accept)(struct sample_sink *sink, const struct sample *sample);
	bool wants_text; /* which costs more than all the rest of a trace event */
};
