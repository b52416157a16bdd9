/* perf's jitdump format: a JIT compiler's log of the code that it made, with times. */
#pragma once

#include "base/naming.h"
#include "base/offsets.h"

/* Code that is at `address` from this time on. */
struct jit_code {
	uint64_t time_ns; /* on CLOCK_MONOTONIC; zero if the file counts processor cycles instead */
	uint64_t address;
	uint64_t size;
	file_offset offset; /* of its bytes in the jitdump */
};

typedef struct symv_error *jit_code_visitor(void *context, const struct jit_code *code);

/* Visits each load and move in the file's order, up to a record that is cut. Nothing for another kind of file. */
must_check struct symv_error *jitdump_visit(struct span bytes, jit_code_visitor *visit, void *context);

/* The offsets ascend. The answers point into `bytes`. */
struct jitdump;
must_check struct symv_error *jitdump_create(struct span bytes, struct jitdump **ret);
void jitdump_destroy(struct jitdump *dump);
must_check struct symv_error *jitdump_name(const struct jitdump *dump, const object_offset *offsets, size_t count,
					   const struct naming_request *request, struct naming *ret);
