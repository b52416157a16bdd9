/* ELF notes, from a file or bare, as in /sys/kernel/notes. */
#pragma once

#include "elf/elf.h"

struct elf_note {
	struct span owner; /* without its NUL */
	uint32_t type;
	struct span data;
};

/* False at the end, and at a note that is cut. The alignment is 4 or 8. */
bool notes_next(struct cursor *notes, size_t alignment, struct elf_note *ret);
/* The GNU build ID, of any length. Empty if there is none, or if it is cut. */
struct span notes_build_id(struct span notes, bool big_endian);
/* As much of a PT_NOTE segment as the file holds. Empty for other segments. */
struct span elf_segment_notes(const struct elf *elf, const struct elf_segment *segment);
