/* Where one build of CPython keeps what a stack needs. The reader and the BPF code share this. */
#pragma once

#include "stack/interpreter_facts.h"

enum {
	PYTHON_ABSENT = 0xffff,   /* in place of the offset of a member that the version lacks */
	PYTHON_HEAD_LIMIT = 256,  /* on the part of any structure that is read */
	PYTHON_TEXT_LIMIT = 4096, /* bytes */
	PYTHON_LINES_LIMIT = 32768,
	PYTHON_THREAD_LIMIT = 4096,
	PYTHON_3_10_THREAD_SIZE = 280, /* its last record of a call lies inside, with a link that was never set */
	PYTHON_OWNED_BY_LOOP = 3,      /* and above: the frame marks a native call, and lies on the native stack */
	PYTHON_REFERENCE_TAGS = 3,
	PYTHON_TYPE_NAME_SIZE = sizeof("code"),
	/* A string's state, from its kind up. */
	PYTHON_TEXT_KIND = 7,
	PYTHON_TEXT_COMPACT = 8,
	PYTHON_TEXT_ASCII = 16,
};

/* Offsets. scripts/python-layouts says which member of CPython each is. */
struct python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next;
	__u16 interpreter_threads;
	__u16 thread_next;
	__u16 thread_handle; /* its pthread_t */
	__u16 thread_tid;
	__u16 thread_frame;
	/* Up to 3.12, each native call of the loop has a record on the native stack. */
	__u16 thread_call;
	__u16 call_previous;
	__u16 call_frame;
	__u16 frame_previous;
	__u16 frame_code;
	__u16 frame_instruction;
	__u16 frame_owner;
	__u16 frame_is_entry;
	__u16 frame_copy; /* without the GIL, threads run their own copies of the instructions */
	__u16 object_type;
	__u16 object_count;
	__u16 type_name;
	__u16 code_name;
	__u16 code_file;
	__u16 code_lines;
	__u16 code_first_line;
	__u16 code_instructions;
	__u16 code_copies;
	__u16 text_state;
	__u16 text_length;
	__u16 text_ascii_end;
	__u16 bytes_data;
};

struct python_facts {
	/* The file's addresses. */
	__u64 runtime;
	__u64 code_type;

	struct python_layout at;
	__u16 frame_size; /* these four are of the part that is read */
	__u16 code_size;
	__u16 call_size;
	__u16 text_compact_end;
	__u16 text_kind_shift;
	__u16 handle_tid; /* where glibc keeps a thread's tid */
};

_Static_assert(sizeof(struct python_facts) <= INTERPRETER_FACT_WORDS * sizeof(__u64), "the facts must fit");
