#include "elf/symbols.h"

static size_t symbol_size(const struct elf *elf)
{
	return elf->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

struct elf_symbols elf_symbols_in(const struct elf *elf, const struct elf_section *section)
{
	struct elf_symbols table = { .elf = elf };
	if (!section || section->link >= elf->section_count)
		return table;
	table.entries = elf_section_raw(elf, section);
	table.names = elf_section_strings(elf, &elf->sections[section->link]);
	table.count = table.entries.size / symbol_size(elf);
	if (elf->section_count >= SHN_LORESERVE && section->type == SHT_SYMTAB)
		table.section_indexes = elf_section_raw(elf, elf_section_of_type(elf, SHT_SYMTAB_SHNDX));
	return table;
}

static uint64_t dynamic_value(const struct elf *elf, uint64_t wanted_tag)
{
	struct span entries = { 0 };
	for (size_t i = 0; i < elf->segment_count; i++)
		if (elf->segments[i].type == PT_DYNAMIC)
			span_slice(elf->bytes, elf->segments[i].offset, elf->segments[i].file_size, &entries);
	for (struct cursor c = elf_cursor(elf, entries);;) {
		uint64_t tag = cursor_uint(&c, elf_word_size(elf)), value = cursor_uint(&c, elf_word_size(elf));
		if (tag == DT_NULL || tag == wanted_tag)
			return tag == DT_NULL ? 0 : value;
	}
}

static struct span dynamic_table(const struct elf *elf, uint64_t tag)
{
	elf_vaddr address = { dynamic_value(elf, tag) };
	return address.value ? elf_bytes_at(elf, address) : span_of(NULL, 0);
}

/* Only the hash tables say how many symbols there are. */
static size_t count_dynamic_symbols(const struct elf *elf)
{
	struct cursor c = elf_cursor(elf, dynamic_table(elf, DT_GNU_HASH));
	if (!cursor_remaining(&c)) {
		c = elf_cursor(elf, dynamic_table(elf, DT_HASH));
		cursor_skip(&c, sizeof(uint32_t));
		return cursor_u32(&c);
	}
	uint32_t buckets = cursor_u32(&c), first_hashed = cursor_u32(&c), filter_words = cursor_u32(&c);
	cursor_skip(&c, sizeof(uint32_t) + (uint64_t)filter_words * elf_word_size(elf));
	size_t last = 0;
	for (uint32_t i = 0; i < buckets && !cursor_failed(&c); i++) {
		uint32_t chain = cursor_u32(&c);
		last = MAX(last, chain);
	}
	if (last < first_hashed)
		return 0;
	/* The low bit marks the end of a chain. */
	cursor_skip(&c, (uint64_t)(last - first_hashed) * sizeof(uint32_t));
	while (!(cursor_u32(&c) & 1) && !cursor_failed(&c))
		last++;
	return cursor_failed(&c) ? 0 : last + 1;
}

struct elf_symbols elf_dynamic_symbols(const struct elf *elf)
{
	if (elf->section_count)
		return elf_symbols_in(elf, elf_section_of_type(elf, SHT_DYNSYM));
	struct elf_symbols table = { .elf = elf, .entries = dynamic_table(elf, DT_SYMTAB) };
	table.names = span_head(dynamic_table(elf, DT_STRTAB), (size_t)dynamic_value(elf, DT_STRSZ));
	size_t count = count_dynamic_symbols(elf);
	if (table.names.size && table.names.data[table.names.size - 1] == 0)
		table.count = MIN(count, table.entries.size / symbol_size(elf));
	return table;
}

bool elf_find_symbol(const struct elf *elf, const char *name, struct elf_symbol *ret)
{
	struct elf_symbols table = elf_symbols_in(elf, elf_section_of_type(elf, SHT_SYMTAB));
	if (!table.count)
		table = elf_dynamic_symbols(elf);
	for (size_t i = 0; i < table.count; i++) {
		*ret = elf_symbol_at(&table, i);
		if (ret->defined && strcmp(elf_symbol_name(&table, ret), name) == 0)
			return true;
	}
	return false;
}

bool elf_next_relocation(const struct elf *elf, const struct elf_section *section, struct cursor *c,
			 struct elf_relocation *ret)
{
	ret->offset = cursor_uint(c, elf_word_size(elf));
	if (elf->is_64 && elf->machine == EM_MIPS) {
		/* A symbol and four type bytes, in this order whatever the byte order. */
		ret->symbol = cursor_u32(c);
		cursor_skip(c, 3);
		ret->type = cursor_u8(c);
	} else {
		uint64_t info = cursor_uint(c, elf_word_size(elf));
		ret->symbol = (uint32_t)(elf->is_64 ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
		ret->type = (uint32_t)(elf->is_64 ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
	}
	ret->addend = section->type == SHT_RELA ? cursor_uint(c, elf_word_size(elf)) : 0;
	return !cursor_failed(c);
}
