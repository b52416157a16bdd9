/* What a line table says about the text of one of its files. */
#include "dwarf/lines/header.h"
#include "dwarf/worker.h"

static struct symv_error *describe_file(struct line_header *header, const char *path, struct dwarf_source *ret)
{
	static const uint8_t unknown[sizeof(ret->md5)];
	for (size_t i = 0; i < header->files.count; i++) {
		const struct line_file *file = &header->files.items[i];
		const char *own_path;
		TRY(line_header_path(header, i, &own_path));
		if (!own_path || strcmp(own_path, path) != 0)
			continue;
		if (file->md5 && memcmp(file->md5, unknown, sizeof(unknown)) != 0) {
			ret->has_md5 = true;
			memcpy(ret->md5, file->md5, sizeof(ret->md5));
		}
		if (file->text.kind != VALUE_OTHER)
			TRY(unit_string(header->unit, file->text, &ret->text));
	}
	return NULL;
}

static struct symv_error *read_unit(struct worker *worker, const struct code_unit *code_unit, const char *path,
				    struct dwarf_source *ret)
{
	struct unit unit;
	scoped(line_header_release) struct line_header header = { 0 };
	TRY(unit_open(worker->dwarf, worker->dwarf->file, code_unit->offset, UNIT_ALL_ENTRIES, &worker->abbrevs,
		      &unit));
	TRY(line_header_read(&header, &unit));
	return describe_file(&header, path, ret);
}

struct symv_error *dwarf_source(struct dwarf *dwarf, elf_vaddr code, const char *path, struct dwarf_source *ret)
{
	struct code_unit *unit;
	TRY(dwarf_unit_at(dwarf, code, &unit));
	return unit ? note_unit_damage(dwarf, unit->offset, read_unit(dwarf->workers.items[0], unit, path, ret)) : NULL;
}
