/*
 * The debug sections of one ELF file: the program's own, a supplement, a .dwo, or one unit's share of a .dwp.
 *
 * links.c finds the files that one refers to, and package.c takes a unit's share out of a .dwp. info_stream.c gives
 * windows on a compressed .debug_info.
 */
#pragma once

#include "base/containers/array.h"
#include "dwarf/damage.h"
#include "elf/elf.h"

enum section {
	SECTION_INFO,
	SECTION_ABBREV,
	SECTION_STR,
	SECTION_STR_OFFSETS,
	SECTION_RNGLISTS,
	SPLIT_SECTION_COUNT,
	SECTION_LINE = SPLIT_SECTION_COUNT,
	SECTION_LINE_STR,
	SECTION_ADDR,
	SECTION_RANGES,
	SECTION_ARANGES,
	SECTION_COUNT,
};

#define ALL_SECTIONS ((1U << SECTION_COUNT) - 1)

struct debug_file {
	struct elf *elf;
	struct loss_log *losses;
	const struct elf_section *headers[SECTION_COUNT];
	uint64_t sizes[SECTION_COUNT]; /* known before they are loaded */
	struct span sections[SECTION_COUNT];
	unsigned int loaded; /* a bit for each section */

	/* A window has only the units from `info_offset` on, and only for a while. Other units are in `whole`. */
	struct debug_file *whole;
	uint64_t info_offset;

	pthread_mutex_t lock; /* for making the list */
	atomic_bool listed;
	ARRAY(uint64_t) unit_offsets;
};

/* Both take a reference to the ELF file. */
must_check struct symv_error *debug_file_create(struct elf *elf, bool split, struct loss_log *losses,
						struct debug_file **ret);
must_check struct symv_error *debug_file_copy(const struct debug_file *file, struct debug_file **ret);
void debug_file_destroy(struct debug_file *file);
DEFINE_SCOPED(struct debug_file, debug_file_destroy)
#define auto_debug_file scoped(debug_file_destroy_scoped)

/* `wanted` has a bit for each section. One that cannot be read is a loss, and stays empty. */
must_check struct symv_error *debug_file_load(struct debug_file *file, unsigned int wanted, unsigned int threads);

static inline uint64_t debug_file_compressed_size(const struct debug_file *file, enum section section)
{
	return elf_section_is_compressed(file->headers[section]) ? file->headers[section]->size : 0;
}

/* Fills unit_offsets once, up to the first bad length. It touches a page of every unit, so it is put off. */
must_check struct symv_error *debug_file_list_units(struct debug_file *file);

/* Has failed if the offset is outside the section. */
static inline struct cursor debug_file_cursor(const struct debug_file *file, enum section section, uint64_t offset)
{
	struct cursor c = elf_cursor(file->elf, file->sections[section]);
	cursor_skip(&c, offset);
	return c;
}
