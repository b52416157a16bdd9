/* Runs an entry's call frame instructions up to an address, and compiles the resulting row. */
#pragma once

#include "stack/cfi/frame_section.h"
#include "stack/rule.h"

/* `ret` has RULE_LARGEST_SIZE bytes, and refers to the section. */
void frame_program_compile(const struct machine *machine, const struct frame_section *section,
			   const struct frame_entry *entry, elf_vaddr address, struct rule *ret);
