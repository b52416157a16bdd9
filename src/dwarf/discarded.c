#include "dwarf/discarded.h"

#include "base/sort.h"
#include "elf/symbols.h"

enum {
	/* These bound the work for one function, since names and aliases can be endless. */
	ALIAS_LIMIT = 256,
	NAME_LIMIT = 1024,
};

/* The low bit of a symbol can select Thumb. */
static uint64_t key_of(uint64_t address)
{
	return address >> 1;
}

static struct symv_error *list_functions(struct dwarf *dwarf)
{
	hold_lock(&dwarf->link_lock);
	if (dwarf->functions_listed)
		return NULL;
	struct elf_symbols symbols = elf_symbols_in(dwarf->elf, elf_section_of_type(dwarf->elf, SHT_SYMTAB));
	dwarf->functions.count = 0;
	for (size_t i = 0; i < symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&symbols, i);
		struct keyed function = { key_of(symbol.value), (uintptr_t)elf_symbol_name(&symbols, &symbol) };
		if (symbol.type == STT_FUNC && symbol.defined && !array_append(&dwarf->functions, function))
			return error_no_memory();
	}
	dwarf->functions_listed = sort_keyed(dwarf->functions.items, dwarf->functions.count);
	return dwarf->functions_listed ? NULL : error_no_memory();
}

struct symv_error *symbol_confirms(struct dwarf *dwarf, uint64_t address, const char *function, bool *ret)
{
	*ret = false;
	TRY(list_functions(dwarf));
	const struct keyed *symbols = dwarf->functions.items;
	size_t end = function ? keyed_count_at_most(symbols, dwarf->functions.count, key_of(address)) : 0;
	for (size_t i = end; !*ret && i > 0 && end - i < ALIAS_LIMIT && symbols[i - 1].key == key_of(address); i--) {
		const char *name = (const char *)(uintptr_t)symbols[i - 1].value;
		*ret = memmem(name, strnlen(name, NAME_LIMIT), function, strnlen(function, NAME_LIMIT));
	}
	return NULL;
}
