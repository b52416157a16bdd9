/*
 * Reads the state and the stack of a thread that is blocked, without disturbing it. The stack counts only if the thread
 * did not run meanwhile. Reading can hang on the thread's locks or pages, so a pool does it.
 */
#pragma once

#include "proc/procfs.h"
#include "record/interpreters/registry.h"
#include "record/sources/sample_queue.h"

enum stack_finding {
	FOUND_NOTHING, /* it ran meanwhile */
	FOUND_GONE,
	FOUND_RUNNING, /* or waiting for a CPU */
	FOUND_BLOCKED,
};

struct stack_result {
	enum stack_finding finding;
	/* For one that is blocked. It was so from the first time to the second. */
	uint64_t from_ns;
	uint64_t until_ns;
	uint64_t runs; /* zero on a kernel that does not count them */
	enum wait_state state;
	struct queued_sample *stack; /* NULL without the privilege; the caller may take it */
};

struct stack_reader;
struct stack_reading;

must_check struct symv_error *stack_reader_create(const struct live_procfs *procfs, bool with_kernel,
						  struct interpreter_registry *interpreters, struct stack_reader **ret);
/* False, with nothing freed, if a reading hangs. */
bool stack_reader_destroy(struct stack_reader *reader);
/* Until all readings are done, or that time. */
void stack_reader_wait(struct stack_reader *reader, uint64_t until_ns);
/* Whether a stack was refused for lack of privileges. Any thread may ask. */
bool stack_reader_was_refused(const struct stack_reader *reader);

/* NULL without memory, or while too many are under way. */
struct stack_reading *stack_reading_start(struct stack_reader *reader, uint32_t pid, uint32_t tid);
/* NULL until it is done. */
struct stack_result *stack_reading_result(struct stack_reading *reading);
/* Done or not. NULL is ignored. */
void stack_reading_release(struct stack_reading *reading);
