/* Finding the entry for an address in .eh_frame or .debug_frame. */
#pragma once

#include "base/containers/sort.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/offsets.h"
#include "elf/function_symbols.h"

/* All zeros is a section without entries. */
struct frame_section {
	struct span bytes;
	elf_vaddr address;
	bool is_debug_frame;

	/* Entries are found through the search table in .eh_frame_hdr, or else through an index of our own. */
	struct span search_table;
	elf_vaddr search_base;
	struct keyed *index; /* from a function's start to its entry's offset */
	size_t index_count;
};

/* An FDE, joined with its CIE. */
struct frame_entry {
	elf_vaddr start;
	uint64_t size;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_register;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
	struct span initial_instructions;
	struct span instructions;
};

/* Reads .eh_frame_hdr: the address of .eh_frame, and the search table if there is a usable one. */
bool frame_section_read_header(struct frame_section *section, struct span header, elf_vaddr header_address);
/* Unless it has a search table. Leaves out the entries after a damaged length and, given `live`, those that it lacks.
 */
must_check struct symv_error *frame_section_index(struct frame_section *section, const struct function_symbols *live);
void frame_section_release(struct frame_section *section);

enum frame_search {
	FRAME_ENTRY_ABSENT,
	FRAME_ENTRY_CORRUPT,
	FRAME_ENTRY_FOUND,
};

enum frame_search frame_section_find(const struct frame_section *section, elf_vaddr address, struct frame_entry *ret);

/* Reads a DW_EH_PE pointer with a cursor over some of the section's bytes. */
uint64_t frame_section_pointer(const struct frame_section *section, struct cursor *c, uint8_t encoding);
