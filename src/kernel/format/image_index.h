/* The functions of a vmlinux or module by name, with the sizes that the kernel prints in an oops. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/sort.h"
#include "elf/symbols.h"

/* Set `image`, and zero the rest. It is built on first use. */
struct image_index {
	const struct elf *image;
	struct elf_symbols symbols;
	ARRAY(struct keyed) by_name;    /* hashes of names, with symbol numbers */
	ARRAY(struct keyed) by_address; /* likewise */
	bool built;
};

void image_index_release(struct image_index *index);

struct image_function {
	elf_vaddr start;
	uint64_t size;  /* as the file gives it */
	uint64_t reach; /* to the next symbol, or to the end of the section: what the kernel calls its size */
	bool last;      /* in its section. In a module the next symbol is then wherever the loader put it. */
};

typedef ARRAY(struct image_function) image_functions;

/* Appends each function of exactly this name. */
must_check struct symv_error *image_index_find(struct image_index *index, struct span name, image_functions *ret);
