/* What a file's relocations say about the targets that its bytes leave open. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/search.h"
#include "elf/symbols.h"

struct known_relocation {
	elf_vaddr place;
	const char *symbol; /* "" if it has none */
	uint64_t addend;
};

/* All zeros is empty. */
struct relocations {
	const struct elf *file;
	ARRAY(struct known_relocation) list; /* by place */
};

void relocations_release(struct relocations *relocations);
/* Of a module, those in its code. Of a linked file, those that the loader applies. Does nothing for the same file. */
must_check struct symv_error *relocations_read(struct relocations *relocations, const struct elf *file);
/* The first in these bytes, or NULL. */
const struct known_relocation *relocations_find(const struct relocations *relocations, elf_vaddr start, uint64_t size);
