/* A file without a GNU build ID, of which a core dump holds the first page. */
#include "elf/notes.h"
#include "identity/identity.h"

struct digest identity_digest_of_go_build(const struct elf *file)
{
	enum {
		NT_GO_BUILD_ID = 4,
		/* The linker's has four hashes, the last being the file's own. Other builders put a fixed word there.
		 */
		LINKERS_ID_SIZE = 83,
	};
	for (size_t i = 0; i < file->segment_count; i++) {
		struct cursor c = elf_cursor(file, elf_segment_notes(file, &file->segments[i]));
		for (struct elf_note note; notes_next(&c, 4, &note);)
			if (note.type == NT_GO_BUILD_ID && span_is(note.owner, "Go") &&
			    note.data.size == LINKERS_ID_SIZE)
				return digest_of(note.data);
	}
	return (struct digest){ 0 };
}

static bool has_segments_of(const struct object_info *mapped, const struct elf *file)
{
	if (mapped->segment_count != file->code_segment_count)
		return false;
	for (size_t i = 0; i < mapped->segment_count; i++) {
		const struct code_segment *a = &mapped->segments[i], *b = &file->code_segments[i];
		if (a->offset.value != b->offset.value || a->address.value != b->address.value || a->size != b->size)
			return false;
	}
	return true;
}

enum identity identity_of_dumped_file(const struct object_info *mapped, const struct elf *file)
{
	if (!mapped->has_first_page || mapped->build_id.size)
		return IDENTITY_UNKNOWN;
	if (!has_segments_of(mapped, file))
		return IDENTITY_DIFFERENT;
	struct digest go_build = identity_digest_of_go_build(file);
	return identity_from(digest_known(&mapped->go_build), digest_equal(&mapped->go_build, &go_build));
}
