/* Reads recordings, locates every frame, and names each distinct location once. */
#pragma once

#include "model/profile.h"
#include "resolve/capture.h"

/* Zero and NULL select everything. */
struct sample_filter {
	const char *type; /* "cycles" also selects "cycles:u" */
	uint32_t pid;
	const char *comm;
	const char *cgroup; /* any part of the path */
	uint64_t since_ns;
	uint64_t until_ns;
};

struct profile_opts {
	struct sample_filter filter;
	uint64_t batch_flags; /* enum symv_batch_flags */
	bool keep_samples;    /* for profile.replay; they wait in a scratch file, not in memory */
	bool keep_text;       /* of trace events */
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
