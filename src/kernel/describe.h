/*
 * Kernel code as model events: objects, their contents, and mappings.
 *
 *     scoped(kernel_layout_release) struct kernel_layout layout = { 0 };
 *     TRY(kernel_layout_parse(kallsyms, modules_text, &layout));
 *     TRY(kernel_describe(&to, &layout, build_id, SYMV_EVIDENCE_CAPTURED));
 *
 * format/ parses the kernel's files, wherever they come from. live/ reads them from the running kernel, and watch/
 * follows its changes for the recorder. names/ names kernel addresses, and export/ writes files for other tools.
 */
#pragma once

#include "kernel/format/layout.h"
#include "model/event.h"

struct description {
	struct event_sink *sink;
	uint64_t time_ns;
	enum symv_evidence evidence; /* of modules and generated code: CAPTURED if changes are watched, else SNAPSHOT */
	bool end_unwatched;          /* of generated code, as in struct object_info */
};

/* What a description mapped. Send the mapping again after a gap, or as EVENT_KERNEL_UNMAP when the code goes. */
typedef struct event_mapping described_code;

/* Everything in the layout. Where two owners claim one address, it is ambiguous. `build_id` may be empty. */
must_check struct symv_error *kernel_describe(const struct description *to, const struct kernel_layout *layout,
					      struct span build_id, enum symv_evidence core_evidence);

/* The pieces of that. `ret` may be NULL. Code of size zero gets an object, for lookups by name, but no mapping. */

/* With its aliases. If the layout is restricted, every kernel address answers so. */
must_check struct symv_error *kernel_describe_core(struct event_sink *sink, const struct kernel_layout *layout,
						   struct span build_id, enum symv_evidence evidence,
						   described_code *ret);
must_check struct symv_error *kernel_describe_aliases(struct event_sink *sink, const struct kernel_layout *layout);
/* After kernel_module_place(). */
must_check struct symv_error *kernel_describe_module(const struct description *to, const struct kernel_module *module,
						     described_code *ret);
/* The caller adds CONTENT_LINES or CONTENT_TEXT to ret->object. */
must_check struct symv_error *kernel_describe_generated(const struct description *to, const struct generated_code *code,
							described_code *ret);

#define KERNEL_RESTRICTED_ADVICE \
	"kallsyms shows every address as zero, since kernel.kptr_restrict or kernel.perf_event_paranoid hides them; " \
	"read it as root, with kptr_restrict at 0 or 1"
