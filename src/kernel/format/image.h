/* What a vmlinux or a module's file says about itself, and where its code lies in a running kernel. */
#pragma once

#include "elf/elf.h"
#include "kernel/format/layout.h"

/* At link-time addresses. */
struct kernel_landmarks kernel_image_landmarks(const struct elf *vmlinux);
uint64_t kernel_image_code_end(const struct elf *vmlinux);
/* "Linux version ...", as in /proc/version. Empty if the file does not hold it. */
struct span kernel_image_banner(const struct elf *vmlinux);
/* From the banner of a vmlinux, or the vermagic of a module. Empty if the file does not hold it. */
struct span kernel_image_release(const struct elf *image);

/* Whether the core's lines of kallsyms, moved down by `slide`, are those of this build. For when an ID is lacking. */
must_check struct symv_error *kernel_image_agrees(const struct elf *vmlinux, struct span lines, uint64_t slide,
						  bool *ret);

/* Code of the file that lies at an offset of the running kernel or module. */
struct placed_code {
	object_offset start;
	elf_vaddr address;
	uint64_t size;
};

struct placement {
	ARRAY(struct placed_code) pieces; /* by start */
	/* How kallsyms compared with the file's own symbols. */
	size_t agreeing;
	size_t disagreeing;
};

static inline void placement_release(struct placement *placement)
{
	free(placement->pieces.items);
}

/* What is known of a loaded module. Any of the text may be empty. */
struct loaded_module {
	uint64_t base;
	struct span sections; /* CONTENT_SECTIONS */
	struct span lines;    /* of kallsyms */
};

/* Each section by its listed address, else by its functions in kallsyms, else by the order in which they load. */
must_check struct symv_error *module_image_place(const struct elf *image, const struct loaded_module *module,
						 struct placement *ret);
