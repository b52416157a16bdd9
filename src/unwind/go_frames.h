/*
 * Go has no .eh_frame, and its leaf functions keep no frame pointer, so a walk by frame pointers would skip their
 * callers. Its runtime's own table gives the size of the frame at each instruction.
 */
#pragma once

#include "elf/elf.h"
#include "unwind/rule.h"

/* All zeros covers nothing. */
struct go_frames {
	struct span functions; /* the sorted index, followed by the records that it points to */
	size_t function_count;
	struct span value_tables;
	elf_vaddr text_start;
	uint8_t instruction_quantum;
	bool has_start_lines;
};

/* NULL if the file has none. */
const struct elf_section *go_frames_section(const struct elf *elf);
/* For Go 1.18 and later. */
struct go_frames go_frames_of(const struct elf *elf);
/* Leaves `ret` alone, and gives false, if the table cannot tell. */
bool go_frames_rule(const struct go_frames *go, const struct machine *machine, elf_vaddr address, struct rule *ret);
