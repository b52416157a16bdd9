/*
 * From recordings to a profile. An input's samples pass through sample_unwinder.h, which completes their stacks. Then
 * they are interned: threads.h numbers their threads and frame_table.h their locations and stacks, and for formats that
 * print each sample they wait in sample_spool.h. At the end all distinct locations are named in one batch.
 */
#pragma once

#include "profile/query/filter.h"
#include "resolve/capture.h"

struct profile_opts {
	struct sample_filter filter;
	struct time_range recorded;  /* by all the inputs together */
	uint64_t batch_flags;        /* enum symv_batch_flags */
	bool keep_samples;           /* for profile.replay; they wait in a scratch file, not in memory */
	bool folds_interpreters;     /* leaves out an interpreter's own frames, where a stack has those that it runs */
	const char *needed_function; /* if it is the interpreter's own, nothing is folded */
	bool keep_text;              /* of trace events */
};

struct profile_builder;

must_check struct symv_error *profile_builder_create(struct symv_store *store, const struct profile_opts *opts,
						     struct profile_builder **ret);
void profile_builder_destroy(struct profile_builder *builder);
DEFINE_SCOPED(struct profile_builder, profile_builder_destroy)
#define auto_profile_builder scoped(profile_builder_destroy_scoped)

/* Reads the samples of the capture's recording. The capture must outlive the builder. */
must_check struct symv_error *profile_builder_add(struct profile_builder *builder, struct symv_capture *capture);
/* The builder owns the profile. */
must_check struct symv_error *profile_builder_finish(struct profile_builder *builder, const struct profile **ret);
