/*
 * Go has no .eh_frame, and its leaf functions keep no frame pointer, so a walk by frame pointers would skip their
 * callers. Its runtime's own table gives the size of the frame at each instruction.
 */
#pragma once

#include "elf/go_table.h"
#include "stack/rule.h"

bool go_is_program(const struct elf *elf);
/* Whether go_table_of() may read this section of a Go program. */
bool go_frames_need_section(const struct elf_section *section);
/* Leaves `ret` alone, and gives false, if the table cannot tell. */
bool go_frames_rule(const struct go_table *go, const struct machine *machine, elf_vaddr address, struct rule *ret);
