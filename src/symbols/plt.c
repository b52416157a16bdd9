#include "symbols/plt.h"

#include <inttypes.h>

#include "base/containers/map.h"
#include "elf/symbols.h"
#include "symbols/plt_stubs.h"

static const char *const relocation_sections[] = { ".rela.plt", ".rel.plt",   ".rela.dyn",
						   ".rel.dyn",  ".rela.iplt", ".rel.iplt" };

enum {
	/* Entries can all share one huge name, and each needs its own copy. */
	NAME_LIMIT = 16 << 10,
	SECTION_LIMIT = 8,
};

struct slots {
	const struct elf *elf;
	struct arena *arena;
	struct map by_address; /* an index into `names` */
	const char **names;
	struct elf_symbols symbols; /* where indirect functions are looked for */
	struct map indirect;        /* from a resolver's address to its symbol's index; filled on first use */
	bool has_indirect;
};

static void slots_release(struct slots *slots)
{
	map_release(&slots->by_address);
	map_release(&slots->indirect);
	free(slots->names);
}

static const char *name_of(const struct elf_symbols *table, size_t index)
{
	struct elf_symbol symbol = elf_symbol_at(table, index);
	return elf_symbol_name(table, &symbol);
}

static bool list_indirect_functions(struct slots *slots)
{
	slots->has_indirect = true;
	slots->symbols = elf_dynamic_symbols(slots->elf);
	if (slots->symbols.count <= 1)
		slots->symbols = elf_symbols_in(slots->elf, elf_section_of_type(slots->elf, SHT_SYMTAB));
	for (size_t i = 0; i < slots->symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&slots->symbols, i);
		if (symbol.type != STT_GNU_IFUNC || !symbol.defined)
			continue;
		uint64_t other = map_get(&slots->indirect, symbol.value);
		bool better = other == MAP_ABSENT ||
			      strspn(name_of(&slots->symbols, i), "_") < strspn(name_of(&slots->symbols, other), "_");
		if (better && !map_put(&slots->indirect, symbol.value, i))
			return false;
	}
	return true;
}

/* A slot without a symbol is filled by calling a resolver, whose address is the addend. NULL without memory. */
static const char *name_indirect_slot(struct slots *slots, const struct elf_relocation *relocation)
{
	struct cursor slot = elf_cursor(slots->elf, elf_bytes_at(slots->elf, (elf_vaddr){ relocation->offset }));
	uint64_t resolver = relocation->addend ?: cursor_uint(&slot, elf_word_size(slots->elf));
	if (!slots->has_indirect && !list_indirect_functions(slots))
		return NULL;
	uint64_t index = map_get(&slots->indirect, resolver);
	if (index == MAP_ABSENT)
		return arena_printf(slots->arena, "*ABS*+0x%" PRIx64, resolver);
	return name_of(&slots->symbols, (size_t)index);
}

static bool name_slots(struct slots *slots, const struct elf_section *section)
{
	const struct elf *elf = slots->elf;
	if (!section || section->link >= elf->section_count)
		return true;
	struct elf_symbols symbols = elf_symbols_in(elf, &elf->sections[section->link]);
	struct cursor c = elf_cursor(elf, elf_section_raw(elf, section));
	for (struct elf_relocation relocation; elf_next_relocation(elf, section, &c, &relocation);) {
		uint64_t index = map_get(&slots->by_address, relocation.offset);
		if (index == MAP_ABSENT || slots->names[index])
			continue;
		slots->names[index] = relocation.symbol ? name_of(&symbols, relocation.symbol)
							: name_indirect_slot(slots, &relocation);
		if (!slots->names[index])
			return false;
	}
	return true;
}

static bool name_stubs(struct slots *slots, const stub_list *stubs, symbol_list *ret)
{
	slots->names = calloc(stubs->count, sizeof(*slots->names));
	if (!slots->names)
		return false;
	for (size_t i = 0; i < stubs->count; i++)
		if (!map_put(&slots->by_address, stubs->items[i].slot, i))
			return false;
	for (size_t i = 0; i < ARRAY_SIZE(relocation_sections); i++)
		if (!name_slots(slots, elf_section_named(slots->elf, relocation_sections[i])))
			return false;
	for (size_t i = 0; i < stubs->count; i++) {
		const struct plt_stub *stub = &stubs->items[i];
		const char *target = slots->names[map_get(&slots->by_address, stub->slot)];
		if (!target || !*target || strnlen(target, NAME_LIMIT) == NAME_LIMIT)
			continue;
		const char *name = arena_printf(slots->arena, "%s@plt", target);
		if (!name ||
		    !array_append(ret, (struct symbol){ name, stub->start, stub->end, BINDING_GLOBAL, true, true }))
			return false;
	}
	return true;
}

struct symv_error *plt_symbols(const struct elf *elf, struct arena *arena, symbol_list *ret)
{
	auto_array stub_list stubs = { 0 };
	for (size_t i = 0, decoded = 0; i < elf->section_count && decoded < SECTION_LIMIT; i++) {
		if (!elf_section_is_plt(&elf->sections[i]))
			continue;
		decoded++;
		if (!plt_decode(elf, &elf->sections[i], &stubs))
			return error_no_memory();
	}
	scoped(slots_release) struct slots slots = { .elf = elf, .arena = arena };
	return !stubs.count || name_stubs(&slots, &stubs, ret) ? NULL : error_no_memory();
}
