/* The entries of an ELF symbol table or relocation table, read in place. */
#pragma once

#include "elf/elf.h"

struct elf_symbols {
	const struct elf *elf;
	struct span entries;
	struct span names;
	struct span section_indexes; /* SHT_SYMTAB_SHNDX */
	size_t count;
};

struct elf_symbol {
	uint64_t value; /* in a relocatable file, with its section's address added */
	uint64_t size;
	uint32_t name;    /* for elf_symbol_name() */
	uint32_t section; /* an index; zero if it is undefined, absolute or common */
	uint8_t type;     /* STT_* */
	uint8_t binding;  /* STB_* */
	bool defined;
};

struct elf_relocation {
	uint64_t offset;
	uint64_t addend; /* zero for SHT_REL */
	uint32_t symbol;
	uint32_t type;
};

/* A SHT_SYMTAB or SHT_DYNSYM section. Empty for NULL, and if the file does not hold it. */
struct elf_symbols elf_symbols_in(const struct elf *elf, const struct elf_section *section);
/* .dynsym, found through PT_DYNAMIC if there are no section headers. */
struct elf_symbols elf_dynamic_symbols(const struct elf *elf);

/* All zeros past the end. Inline, since a lookup reads every entry. */
static inline struct elf_symbol elf_symbol_at(const struct elf_symbols *table, size_t index)
{
	const struct elf *elf = table->elf;
	struct cursor c = elf_cursor(elf, table->entries);
	cursor_skip(&c, (uint64_t)index * (elf->is_64 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym)));
	struct elf_symbol symbol = { .name = cursor_u32(&c) };
	if (!elf->is_64) {
		symbol.value = cursor_u32(&c);
		symbol.size = cursor_u32(&c);
	}
	uint8_t info = cursor_u8(&c);
	cursor_skip(&c, 1);
	symbol.section = cursor_u16(&c);
	if (elf->is_64) {
		symbol.value = cursor_u64(&c);
		symbol.size = cursor_u64(&c);
	}
	symbol.type = ELF64_ST_TYPE(info);
	symbol.binding = ELF64_ST_BIND(info);
	symbol.defined = symbol.section != SHN_UNDEF;
	if (unlikely(symbol.section >= SHN_LORESERVE)) {
		struct cursor indexes = elf_cursor(elf, table->section_indexes);
		cursor_skip(&indexes, (uint64_t)index * sizeof(uint32_t));
		symbol.section = symbol.section == SHN_XINDEX ? cursor_u32(&indexes) : 0;
	}
	if (symbol.section >= elf->section_count)
		symbol.section = 0;
	else if (elf->type == ET_REL)
		symbol.value += elf->sections[symbol.section].address;
	return symbol;
}

/* "" if it is unreadable. */
static inline const char *elf_symbol_name(const struct elf_symbols *table, const struct elf_symbol *symbol)
{
	return span_string_at(table->names, symbol->name) ?: "";
}

/* The low bit of a function's value selects Thumb or microMIPS. */
static inline uint64_t elf_code_address(const struct elf *elf, uint64_t value)
{
	return elf->machine == EM_ARM || elf->machine == EM_MIPS ? value & ~UINT64_C(1) : value;
}

/* The first defined symbol of exactly this name, in .symtab or else .dynsym. It scans the table. */
bool elf_find_symbol(const struct elf *elf, const char *name, struct elf_symbol *ret);

/* Reads from a cursor over a SHT_REL or SHT_RELA section. False at the end. */
bool elf_next_relocation(const struct elf *elf, const struct elf_section *section, struct cursor *c,
			 struct elf_relocation *ret);
