/* A language whose runtime keeps its own account of frames. Each has a folder here, and a row in runtime.c. */
#pragma once

#include "elf/elf.h"
#include "stack/rule.h"

struct runtime {
	bool (*is_in_file)(const struct elf *elf);
	/* Whether open() may read this section of such a file. The recorder loads no others. */
	bool (*needs_section)(const struct elf_section *section);
	/* Gives what find_rule() needs, to be freed with free(). The file outlives it. NULL without memory. */
	void *(*open)(const struct elf *elf);
	/* Leaves `ret` alone, and gives false, if the runtime cannot tell. */
	bool (*find_rule)(const void *opened, const struct machine *machine, elf_vaddr address, struct rule *ret);
};

/* NULL if the file holds none. */
const struct runtime *runtime_of_file(const struct elf *elf);
