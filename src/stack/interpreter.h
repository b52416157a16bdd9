/*
 * A language whose frames are data in its process, and not calls on the machine's stack. Each has a folder here, and a
 * row in runtime.c. It only reads memory through a view, so it serves a sample, a wait and a core dump alike.
 * interleave.c puts the frames that it finds among the native ones.
 */
#pragma once

#include "elf/elf.h"
#include "model/source_function.h"
#include "stack/interpreter_facts.h"
#include "stack/unwind.h"

#define INTERPRETER_REFUSAL_SIZE 120

/* One build of an interpreter. It holds no pointer to its file, so it can be copied to any thread. */
struct interpreter {
	const struct interpreter_ops *ops;
	struct interpreter_facts facts;
	/* These are the file's addresses. */
	uint64_t image_start;
	uint64_t image_size;
	uint64_t loop_start; /* of the function that runs interpreted frames */
	uint64_t loop_size;
};

/* What a view knows of the sampled thread. */
struct interpreted_thread {
	struct interpreter interpreter;
	struct process_view *memory;
	uint64_t state; /* as find_thread() gives it; zero if the thread was not read exactly */
};

/* A native call of the interpreter's loop, and the frames that it runs. */
struct loop_call {
	uint64_t anchor; /* an address in its native frame; zero for the innermost call if that was not reached */
	uint32_t frame_count;
};

enum anchor_place {
	ANCHOR_IN_LEAF,   /* in the interpreter's frame that was sampled */
	ANCHOR_IN_CALLER, /* in another frame of the interpreter */
	ANCHOR_ELSEWHERE,
	ANCHOR_UNKNOWN, /* beyond the end of the native walk */
};

/* The innermost come first. All zeros is an empty stack, for which memory is read and nothing is named. */
struct interpreted_stack {
	struct source_functions *functions;
	enum anchor_place (*locate)(const struct interpreted_stack *stack, uint64_t anchor); /* may be NULL */

	ARRAY(struct frame) frames;
	ARRAY(struct loop_call) calls;
	enum truncation ending; /* zero, or why the stack ends with the last call */
	struct buffer scratch;
};

struct interpreter_ops {
	uint64_t language;
	const char *name_part; /* which the names of most of its files start with, after any "lib" */
	bool (*is_in_file)(const struct elf *elf);
	/* What describe() reads. Each range can be read once it has been visited. */
	struct symv_error *(*visit_needed_ranges)(const struct elf *elf, unwind_range_visitor *visit, void *context);
	/* Fills in the facts and the loop. For a build that it cannot read it gives false, and says what that is. */
	bool (*describe)(const struct elf *elf, struct interpreter *ret, char refusal[INTERPRETER_REFUSAL_SIZE]);
	/* The same, for a version that is too old for is_in_file(). False if the file's name is not that of one. */
	bool (*is_too_old)(const char *path, char refusal[INTERPRETER_REFUSAL_SIZE]);
	/* Zero if the thread runs no interpreted code. The tid is its own namespace's. `hint` is an earlier answer. */
	uint64_t (*find_thread)(const struct interpreter *interpreter, struct process_view *view, uint32_t tid,
				uint64_t hint);
	/* Replaces the stack's frames and calls. What cannot be read is left out. */
	void (*read_stack)(const struct interpreter *interpreter, struct process_view *view, uint64_t state,
			   struct interpreted_stack *stack);
};

static inline void interpreted_stack_release(struct interpreted_stack *stack)
{
	free(stack->frames.items);
	free(stack->calls.items);
	buffer_release(&stack->scratch);
}

static inline bool interpreter_holds(const struct interpreter *interpreter, uint64_t address)
{
	return address - interpreter->facts.bias - interpreter->image_start < interpreter->image_size;
}

/* NULL if the file holds none. */
const struct interpreter_ops *interpreter_of_file(const struct elf *elf);
const struct interpreter_ops *interpreter_of_language(uint64_t language);
/* A hint that comes before the file has been read. */
bool interpreter_may_have_name(struct span path);
bool interpreter_is_too_old(const char *path, char refusal[INTERPRETER_REFUSAL_SIZE]);

/* Whether the file holds an interpreter, even one that cannot be read. */
bool unwind_tables_have_interpreter(const struct unwind_tables *tables);
/* What a build is that cannot be read, such as "Python 3.9". NULL for any other file. */
const char *unwind_tables_interpreter_refusal(const struct unwind_tables *tables);
/* The interpreter of a process in which that offset of the file is at that address. False if there is none to read. */
bool unwind_tables_interpreter(const struct unwind_tables *tables, file_offset offset, uint64_t address,
			       struct interpreter *ret);
