/* A copy of a trace.dat with its kernel symbols replaced. */
#pragma once

#include "base/containers/arena.h"
#include "base/error.h"

struct embed_opts {
	const char *trace;
	const char *output;
	const struct symv_store_opts *store;
	const struct symv_capture_opts *sources;
};

/* `*ret_damage` is NULL if the inputs were whole; otherwise it is in the arena. */
must_check struct symv_error *embed(const struct embed_opts *opts, struct arena *arena, const char **ret_damage);
