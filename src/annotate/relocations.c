#include "annotate/relocations.h"

void relocations_release(struct relocations *relocations)
{
	free(relocations->list.items);
}

static int by_place(const void *left, const void *right)
{
	const struct known_relocation *a = left, *b = right;
	return COMPARE(a->place.value, b->place.value);
}

static bool read_section(struct relocations *relocations, const struct elf_section *section, uint64_t base)
{
	const struct elf *file = relocations->file;
	struct elf_symbols symbols = elf_symbols_in(file, &file->sections[section->link]);
	struct cursor c = elf_cursor(file, elf_section_raw(file, section));
	for (struct elf_relocation entry; elf_next_relocation(file, section, &c, &entry);) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, entry.symbol);
		struct known_relocation known = {
			.place = { base + entry.offset },
			.symbol = symbol.type == STT_SECTION ? file->sections[symbol.section].name
							     : elf_symbol_name(&symbols, &symbol),
			.addend = entry.addend,
		};
		if (!array_append(&relocations->list, known))
			return false;
	}
	return true;
}

struct symv_error *relocations_read(struct relocations *relocations, const struct elf *file)
{
	if (relocations->file == file)
		return NULL;
	relocations->file = file;
	relocations->list.count = 0;
	/* Sections can overlap, and so hold more entries than the file has room for. */
	uint64_t allowance = file->bytes.size;
	for (const struct elf_section *section = file->sections; section != file->sections + file->section_count;
	     section++) {
		if (section->type != SHT_RELA || section->link >= file->section_count ||
		    section->info >= file->section_count || section->size > allowance)
			continue;
		const struct elf_section *applied_to = &file->sections[section->info];
		if (!(file->type == ET_REL ? applied_to->flags & SHF_EXECINSTR : section->flags & SHF_ALLOC))
			continue;
		allowance -= section->size;
		if (!read_section(relocations, section, file->type == ET_REL ? applied_to->address : 0))
			return error_no_memory();
	}
	array_sort(relocations->list.items, relocations->list.count, sizeof(*relocations->list.items), by_place);
	return NULL;
}

const struct known_relocation *relocations_find(const struct relocations *relocations, elf_vaddr start, uint64_t size)
{
	const struct known_relocation *list = relocations->list.items;
	size_t index = partition_point(i, 0, relocations->list.count, list[i].place.value < start.value);
	return index < relocations->list.count && list[index].place.value - start.value < size ? &list[index] : NULL;
}
