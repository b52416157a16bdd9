#include "elf/function_symbols.h"

enum {
	/* These bound the work for one address, since names and aliases can be endless. */
	ALIAS_LIMIT = 256,
	NAME_LIMIT = 1024,
};

/* Places in `starts`. */
struct aliases {
	size_t first;
	size_t end;
};

struct symv_error *function_symbols_read(const struct elf *elf, struct function_symbols *ret)
{
	ret->symbols = elf_symbols_in(elf, elf_section_of_type(elf, SHT_SYMTAB));
	ret->starts.count = 0;
	for (size_t i = 0; i < ret->symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&ret->symbols, i);
		if (symbol.type == STT_FUNC && symbol.defined &&
		    !array_append(&ret->starts, (struct keyed){ elf_code_address(elf, symbol.value), i }))
			return error_no_memory();
	}
	return sort_keyed(ret->starts.items, ret->starts.count) ? NULL : error_no_memory();
}

void function_symbols_release(struct function_symbols *list)
{
	free(list->starts.items);
}

uint64_t function_symbols_next(const struct function_symbols *list, uint64_t address)
{
	size_t next = keyed_count_at_most(list->starts.items, list->starts.count, address);
	return next < list->starts.count ? list->starts.items[next].key : UINT64_MAX;
}

/* Those that start last, at or before the address. */
static struct aliases latest(const struct function_symbols *list, uint64_t address)
{
	const struct keyed *starts = list->starts.items;
	size_t end = keyed_count_at_most(starts, list->starts.count, address);
	size_t first = end;
	while (first && end - first < ALIAS_LIMIT && starts[first - 1].key == starts[end - 1].key)
		first--;
	return (struct aliases){ first, end };
}

static struct elf_symbol symbol_at(const struct function_symbols *list, size_t place)
{
	return elf_symbol_at(&list->symbols, (size_t)list->starts.items[place].value);
}

bool function_symbols_straddle(const struct function_symbols *list, uint64_t address)
{
	struct aliases aliases = latest(list, address);
	for (size_t i = aliases.first; i < aliases.end && list->starts.items[i].key < address; i++)
		if (address - list->starts.items[i].key < symbol_at(list, i).size)
			return true;
	return false;
}

bool function_symbols_have_size(const struct function_symbols *list, uint64_t address, uint64_t size)
{
	struct aliases aliases = latest(list, address);
	for (size_t i = aliases.first; i < aliases.end && list->starts.items[i].key == address; i++)
		if (symbol_at(list, i).size == size)
			return true;
	return false;
}

bool function_symbols_have_name(const struct function_symbols *list, uint64_t address, const char *name)
{
	address = elf_code_address(list->symbols.elf, address);
	struct aliases aliases = latest(list, address);
	for (size_t i = aliases.first; i < aliases.end && list->starts.items[i].key == address; i++) {
		struct elf_symbol symbol = symbol_at(list, i);
		const char *spelled = elf_symbol_name(&list->symbols, &symbol);
		if (memmem(spelled, strnlen(spelled, NAME_LIMIT), name, strnlen(name, NAME_LIMIT)))
			return true;
	}
	return false;
}
