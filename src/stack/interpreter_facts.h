/* What an interpreter's reader and its BPF code both need to know of one process. */
#pragma once

#include <linux/types.h>

enum {
	INTERPRETER_PYTHON = 1,

	INTERPRETER_FACT_WORDS = 12,
	/* Of frames and native calls together. */
	INTERPRETER_STEP_LIMIT = 4096,
};

/*
 * A copy of a thread's memory is a series of these, each followed by its bytes and padded to whole words. One without
 * bytes has the address of the thread's state. The reader finds a piece only by its very address.
 */
struct memory_piece {
	__u64 address;
	__u64 size;
};

struct interpreter_facts {
	__u64 language;
	__u64 bias; /* of the interpreter's file */
	__u64 words[INTERPRETER_FACT_WORDS];
};
