/*
 * Whose code lies where, worked out from kallsyms, which has no sizes. Every end is one that the table supports.
 *
 * Nothing in this folder knows where its bytes come from. kallsyms.h and modules.h parse lines, a layout divides them
 * among their owners, and table.h names addresses from one owner's share. image.h reads a vmlinux or a module, and
 * kcore.h the kernel's memory.
 */
#pragma once

#include "base/containers/array.h"
#include "base/containers/blob.h"
#include "base/containers/intern.h"

/* The smallest page of any machine, so a bound that rests on it is never too generous. */
#define KERNEL_PAGE_SIZE UINT64_C(4096)

/* Where _text is without KASLR, unless CONFIG_PHYSICAL_START was changed. */
#define X86_64_LINKED_TEXT UINT64_C(0xffffffff81000000)

static inline uint64_t kernel_page_start(uint64_t address)
{
	return address & ~(KERNEL_PAGE_SIZE - 1);
}

/* The end of the page that holds the address. */
static inline uint64_t kernel_page_end(uint64_t address)
{
	uint64_t last = address | (KERNEL_PAGE_SIZE - 1);
	return last == UINT64_MAX ? last : last + 1;
}

/* The addresses of the symbols that place the core kernel. Zero is "not listed". */
struct kernel_landmarks {
	uint64_t text;             /* _text */
	uint64_t stext;            /* _stext */
	uint64_t etext;            /* _etext */
	uint64_t einittext;        /* _einittext */
	uint64_t edata;            /* _edata */
	uint64_t end;              /* _end */
	uint64_t entry_trampoline; /* _entry_trampoline */
};

/* Where the symbol's address belongs; NULL if it is no landmark. */
uint64_t *kernel_landmark(struct kernel_landmarks *landmarks, struct span name);

struct kernel_module {
	const char *name;
	struct blob *lines; /* its lines of kallsyms; may be NULL */
	/* What is known beside kallsyms, or zero. */
	uint64_t base;       /* as in /proc/modules */
	uint64_t total_size; /* as in /proc/modules */
	struct span build_id;
	struct blob *sections;
	/* From kernel_module_place(). Zero if nothing shows where its code is. */
	uint64_t text_size;
};

/* Sets text_size, and the base if it was not known. A module whose lines contradict its base gets no size. */
must_check struct symv_error *kernel_module_place(struct kernel_module *module);

/* A BPF function or trampoline, an ftrace trampoline, or a kprobe page. */
struct generated_code {
	const char *name;
	const char *owner; /* as kallsyms tags it, without brackets */
	uint64_t start;
	uint64_t size;
	struct blob *lines; /* CONTENT_LINES, borrowed; may be NULL */
};

/* All zeros is empty. */
struct kernel_layout {
	bool restricted; /* every address is zero */
	bool cut;        /* a line has lost its end */
	uint8_t digits;  /* of an address */

	struct blob *core_lines; /* NULL if there are none */
	bool core_unsorted;
	struct kernel_landmarks landmarks;
	const char *anchor; /* the symbol at core_base: "_text", "_stext", or NULL if neither is listed */
	uint64_t core_base;
	uint64_t core_size;
	ARRAY(uint64_t) trampolines; /* each CPU's alias of the entry trampoline */

	ARRAY(struct kernel_module) modules;    /* in the table's order. The layout owns their blobs. */
	ARRAY(struct generated_code) generated; /* by address */
	struct intern_table module_names;       /* numbered like `modules` */
	struct arena arena;
};

/*
 * `modules` is the text of /proc/modules, and may be empty. A text without symbols is an error, which does not name
 * the file. Release the layout even after a failure.
 */
must_check struct symv_error *kernel_layout_parse(struct blob *kallsyms, struct span modules,
						  struct kernel_layout *ret);
void kernel_layout_release(struct kernel_layout *layout);
/* Sorts the generated code, and gives a size to each piece that lacks one. */
void kernel_layout_place_generated(struct kernel_layout *layout);
/* Sets the anchor and the core's range from the landmarks alone. */
void kernel_layout_place_core(struct kernel_layout *layout);
/* NULL if it is not listed. */
struct kernel_module *kernel_layout_module(const struct kernel_layout *layout, struct span name);
