/* A kallsyms from outside the recording, with what came with it. */
#pragma once

#include "base/notices.h"
#include "kernel/format/kcore.h"
#include "kernel/live/bpf_programs.h"
#include "model/recording.h"

struct kernel_listing {
	const char *name; /* of the kallsyms file */
	struct kernel_layout layout;
	struct blob *kallsyms;
	struct blob *modules;          /* NULL if there is no list */
	struct kcore *kcore;           /* NULL if there is none */
	struct span build_id;          /* empty if unknown */
	const char *release;           /* NULL if unknown */
	enum symv_evidence evidence;   /* of the core's names. The rest is a snapshot. */
	struct bpf_functions programs; /* of the running kernel */
	struct arena arena;
};

void kernel_listing_destroy(struct kernel_listing *table);
DEFINE_SCOPED(struct kernel_listing, kernel_listing_destroy)
#define auto_kernel_listing scoped(kernel_listing_destroy_scoped)

/* `modules` may be NULL. */
must_check struct symv_error *kernel_listing_from_files(const char *kallsyms, const char *modules,
							enum blob_access access, struct notices *notices,
							struct kernel_listing **ret);
/* A folder with kallsyms, modules and kcore, which must agree. */
must_check struct symv_error *kernel_listing_from_dir(const char *dir, enum blob_access access, struct notices *notices,
						      struct kernel_listing **ret);
must_check struct symv_error *kernel_listing_from_live(struct notices *notices, struct kernel_listing **ret);

/* Where the table has the symbol that anchors a recording's kernel; zero if it is not listed. */
uint64_t kernel_anchor_address(const struct kernel_landmarks *landmarks, const char *anchor);

/*
 * The table of a recording that holds none: its kcore_dir, a copy that perf kept, or the running kernel's if the
 * recording is from this boot. NULL if there is none.
 */
must_check struct symv_error *kernel_listing_find(const struct recording *recording, const struct object_info *kernel,
						  enum blob_access access, struct notices *notices,
						  struct kernel_listing **ret);
/* Only perf's copy, and only if it is whole and of the recorded boot. It may lack later modules. */
must_check struct symv_error *kernel_listing_find_perf_copy(const struct recording *recording,
							    const struct object_info *kernel, enum blob_access access,
							    struct kernel_listing **ret);
