#include "elf/notes.h"

static void align(struct cursor *c, size_t alignment)
{
	size_t padding = -cursor_offset(c) % alignment;
	cursor_skip(c, MIN(padding, cursor_remaining(c)));
}

bool notes_next(struct cursor *notes, size_t alignment, struct elf_note *ret)
{
	uint32_t owner_size = cursor_u32(notes);
	uint32_t data_size = cursor_u32(notes);
	ret->type = cursor_u32(notes);
	ret->owner = cursor_take(notes, owner_size);
	align(notes, alignment);
	ret->data = cursor_take(notes, data_size);
	align(notes, alignment);
	ret->owner.size = strnlen((const char *)ret->owner.data, ret->owner.size);
	return !cursor_failed(notes);
}

struct span notes_build_id(struct span notes, bool big_endian)
{
	/* Linkers put notes of both alignments in one segment, so its own alignment cannot be trusted. */
	for (size_t alignment = 4; alignment <= 8; alignment *= 2) {
		struct cursor c = cursor_over_endian(notes, big_endian);
		for (struct elf_note note; notes_next(&c, alignment, &note);)
			if (note.type == NT_GNU_BUILD_ID && span_is(note.owner, ELF_NOTE_GNU) && note.data.size)
				return note.data;
	}
	return span_of(NULL, 0);
}

struct span elf_segment_notes(const struct elf *elf, const struct elf_segment *segment)
{
	if (segment->type != PT_NOTE || segment->offset > elf->bytes.size)
		return span_of(NULL, 0);
	return span_head(span_after(elf->bytes, (size_t)segment->offset),
			 (size_t)MIN(segment->file_size, elf->bytes.size));
}
