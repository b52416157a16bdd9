/*
 * A function's source and instructions, with their shares of a profile.
 *
 * subject.h gathers the locations and code of one function in one build. instructions.h decodes that code, whose bytes
 * code.h finds, and lines.h lists its lines, whose text source.h finds. weights.h then adds the samples to all of them
 * in one pass.
 */
#pragma once

#include "model/annotation.h"
#include "profile/query/query.h"

struct annotate_opts {
	const char *const *source_dirs; /* NULL-terminated, or NULL */
	uint64_t batch_flags;           /* those that the profile was named with */
	bool with_instructions;
	/* What is made can leave this machine, so a file's date does not admit it as source. */
	bool is_shared;
};

/* It owns the annotations that it gives, each until it is destroyed. Call one of the two functions, once. */
struct annotator;

must_check struct symv_error *annotator_create(struct symv_store *store, const struct annotate_opts *opts,
					       const struct query_result *result, struct annotator **ret);
void annotator_destroy(struct annotator *annotator);
DEFINE_SCOPED(struct annotator, annotator_destroy)
#define auto_annotator scoped(annotator_destroy_scoped)

/* `name` is as for --callers, or that and "@OBJECT". The error for one that fits several functions lists them. */
must_check struct symv_error *annotate_function(struct annotator *annotator, const char *name, struct annotations *ret);
/* For each event, the real functions in which most of its samples end. */
must_check struct symv_error *annotate_hottest(struct annotator *annotator, struct annotations *ret);
