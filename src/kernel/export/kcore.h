/*
 * A folder with kallsyms, modules and a compact kcore that agree with each other, as perf reads them.
 *
 * kcore_from_dir.c or kcore_from_timeline.c plans the folder, and kcore.c writes it. The other exports are a kallsyms
 * (kallsyms_at.h), and a trace.dat with new symbols (embed.h), whose table embed_table.h makes.
 */
#pragma once

#include "base/notices.h"
#include "kernel/format/kcore_writer.h"
#include "timeline/timeline.h"

struct symv_capture;

/* All zeros is empty. Fill it from one source, and then save it. */
struct kcore_copy {
	struct buffer kallsyms;
	struct buffer modules;
	struct kcore_plan plan;
	size_t module_count;
	size_t generated_count;

	/* What the plan borrows from. */
	ARRAY(struct blob *) blobs;
	struct kcore *source;
	struct timeline *snapshot;
};

void kcore_copy_release(struct kcore_copy *copy);

must_check struct symv_error *kcore_copy_from_live(struct kcore_copy *copy, struct notices *notices);
must_check struct symv_error *kcore_copy_from_dir(struct kcore_copy *copy, const char *dir, struct notices *notices);
/* With TIME_ANY, all code that the capture holds; where several pieces had one address, the last. It must outlive the
 * copy. */
must_check struct symv_error *kcore_copy_from_capture(struct kcore_copy *copy, const struct symv_capture *capture,
						      uint64_t time_ns);

/* Makes the folder if need be. After a failure it is as it was. */
must_check struct symv_error *kcore_copy_save(struct kcore_copy *copy, const char *dir);

/* For the sources. */

/* Adds the pieces of a CONTENT_TEXT, and keeps a reference. */
must_check struct symv_error *kcore_copy_add_text(struct kcore_copy *copy, struct blob *text);
/* Adds the module's line in `listed`, a copy of /proc/modules, or makes one if that has none with this base. */
void kcore_copy_list_module(struct kcore_copy *copy, struct span listed, const char *name, uint64_t base,
			    uint64_t size);
/* Completes the identity from where the kernel's text is. */
void kcore_copy_locate(struct kcore_copy *copy, const struct kernel_landmarks *landmarks);
