/* The records in a trace.dat's ring buffer pages, merged by time. */
#pragma once

#include "input/trace/file.h"

struct trace_record {
	struct span data;
	uint64_t time;
	uint32_t lost_before; /* as in struct sample_head */
	const struct trace_stream *stream;
};

struct trace_walk;

must_check struct symv_error *trace_walk_create(const struct trace_file *file, struct trace_walk **ret);
void trace_walk_destroy(struct trace_walk *walk);
DEFINE_SCOPED(struct trace_walk, trace_walk_destroy)
#define auto_trace_walk scoped(trace_walk_destroy_scoped)

/* NULL at the end. The record lasts until the next call on the walk. */
const struct trace_record *trace_walk_next(struct trace_walk *walk);
/* What follows the last record on its own CPU, or NULL. trace_walk_next() gives it later, unless it is dropped. */
const struct trace_record *trace_walk_peek(struct trace_walk *walk);
void trace_walk_drop_peeked(struct trace_walk *walk);
/* How the walk has gone so far: SYMV_ERROR_CORRUPT if it stepped over damage. */
must_check struct symv_error *trace_walk_status(const struct trace_walk *walk);
