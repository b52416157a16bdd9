/* Private to this folder: a section's contents where they differ from its bytes in the file. */
#pragma once

#include "elf/elf.h"

struct loaded_section {
	pthread_mutex_t lock;
	struct blob *contents;
	const struct elf_section *relocations; /* those that apply to it, in a relocatable file */
	bool has_more_relocations;             /* in a second section */
};

must_check struct symv_error *elf_relocate(const struct elf *elf, const struct elf_section *relocations, uint8_t *data,
					   size_t size);
