/* One entry of a stack as it was recorded. Its kind says what its value is, which need not be a machine address. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum frame_kind {
	/* The value is an address. */
	FRAME_USER,
	FRAME_KERNEL,
	FRAME_GUEST_USER, /* of a virtual machine or hypervisor: the host's names never apply */
	FRAME_GUEST_KERNEL,

	FRAME_MARKER, /* the value is an enum marker */
	FRAME_PYTHON, /* the value points to a struct source_function, and the detail is the line */
	FRAME_KIND_COUNT
};

enum frame_flags {
	FRAME_RETURN_ADDRESS = 1 << 0,
};

/* What stands in a stack in place of code. The values are stored in captures. */
enum marker {
	MARKER_UNSAMPLED = 1, /* the only frame of a period that was measured, and that no sample covers */
	MARKER_NO_PYTHON = 2, /* stands for Python frames that could not be read exactly */
	MARKER_NO_NATIVE = 3, /* stands for the native frames between the end of a walk and the next Python frame */
	MARKER_COUNT
};

struct frame {
	uint64_t value;
	uint32_t detail; /* what the kind needs beside the value; zero for an address */
	uint8_t kind;    /* enum frame_kind */
	uint8_t flags;   /* enum frame_flags */
};

static inline struct frame frame_at(enum frame_kind kind, uint64_t address, bool is_return)
{
	return (struct frame){ .value = address, .kind = (uint8_t)kind, .flags = is_return ? FRAME_RETURN_ADDRESS : 0 };
}

static inline struct frame frame_of_marker(enum marker marker)
{
	return (struct frame){ .value = marker, .kind = FRAME_MARKER };
}

/* Whether reading an interpreter has put it among the native frames. */
static inline bool frame_is_interpreted(struct frame frame)
{
	return frame.kind == FRAME_PYTHON || (frame.kind == FRAME_MARKER && frame.value != MARKER_UNSAMPLED);
}

static inline bool frame_is_return(struct frame frame)
{
	return frame.flags & FRAME_RETURN_ADDRESS;
}

static inline bool frame_kind_is_kernel(enum frame_kind kind)
{
	return kind == FRAME_KERNEL || kind == FRAME_GUEST_KERNEL;
}

static inline bool frame_kind_is_guest(enum frame_kind kind)
{
	return kind == FRAME_GUEST_USER || kind == FRAME_GUEST_KERNEL;
}
