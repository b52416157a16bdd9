/* A function of an interpreted language. It has no address that lasts, so a frame refers to its names. */
#pragma once

#include "base/containers/intern.h"
#include "base/io/buffer.h"
#include "model/frame.h"

/* It has no padding, and is compared as bytes. */
struct source_function {
	uint32_t line; /* its first */
	uint32_t name_size;
	uint32_t file_size;
	char text[]; /* the name and the file, each with a NUL */
};

/* Holds each distinct function once, at an address that does not change. All zeros is an empty table. */
struct source_functions {
	struct intern_table table;
	struct buffer scratch;
};

void source_functions_release(struct source_functions *functions);
/* Neither text may hold a NUL. NULL without memory. */
const struct source_function *source_functions_add(struct source_functions *functions, struct span name,
						   struct span file, uint32_t line);

static inline const char *source_function_name(const struct source_function *function)
{
	return function->text;
}

static inline const char *source_function_file(const struct source_function *function)
{
	return function->text + function->name_size + 1;
}

static inline struct span source_function_bytes(const struct source_function *function)
{
	return span_of(function, sizeof(*function) + function->name_size + function->file_size + 2);
}

/* The function must outlive the frame. The line is zero if it is unknown. */
static inline struct frame frame_of_python(const struct source_function *function, uint32_t line)
{
	return (struct frame){ .value = (uintptr_t)function, .detail = line, .kind = FRAME_PYTHON };
}

static inline const struct source_function *frame_function(struct frame frame)
{
	return (const struct source_function *)(uintptr_t)frame.value; /* NOLINT(performance-no-int-to-ptr) */
}
