/* The vmlinux and the module files that a log's frames are of, and the checks that they are of its build. */
#pragma once

#include "kernel/format/image_index.h"
#include "log/answer.h"
#include "log/kernel/modules.h"
#include "log/kernel/patches.h"

struct log_image {
	struct store_file file;
	struct names *names;
	struct image_index index;
	struct patch_sites patch_sites;
	/* What "Code:" lines have shown. See code_lines.h. */
	bool has_other_code;
	size_t judged_report;
	size_t compared_boot;
	/* Of a vmlinux. */
	const char *source_root;
	uint64_t linked_base; /* of the kernel that the other sources describe; zero if unknown */
};

struct log_kernel {
	struct log_sources *sources;
	struct kernel_files *files;
	struct log_image *given;
	const char *given_release;
	const char *refused_build;       /* the last of the log's that a vmlinux of the right release was not of */
	const struct object_info *core;  /* the kernel that the other sources describe, or NULL */
	struct log_modules modules;      /* likewise */
	struct intern_table wanted;      /* what each image was looked for by */
	ARRAY(struct log_image *) found; /* numbered like `wanted`; NULL where there is none */
	ARRAY(struct log_image *) opened;
	struct arena arena;
};

must_check struct symv_error *log_kernel_create(struct log_sources *sources, struct log_kernel **ret);
void log_kernel_destroy(struct log_kernel *kernel);

/* The kernel that the other sources describe, unless the log says that it comes from another. */
const struct object_info *log_own_core(const struct log_kernel *kernel, const struct log_context *context);

/* Both give NULL if there is no file of the log's build, and say why. They do not look at `has_other_code`. */
must_check struct symv_error *log_vmlinux(struct log_kernel *kernel, const struct log_context *context,
					  struct log_image **ret);
/* The file of the frame's module, or else the vmlinux. */
must_check struct symv_error *log_image_of(struct log_kernel *kernel, const struct log_context *context,
					   const struct log_frame *frame, struct log_image **ret);

must_check struct symv_error *log_image_name(struct log_image *image, elf_vaddr address, struct arena *arena,
					     struct naming *ret);

/* Empty for the kernel's own frames, which bcc tags [kernel], and bpftrace [kernel.kallsyms]. */
static inline struct span log_module_of(const struct log_frame *frame)
{
	bool is_core = span_is(frame->object, "kernel") || span_is(frame->object, "kernel.kallsyms");
	return is_core ? (struct span){ 0 } : frame->object;
}
