#include "kernel/format/image_index.h"

#include "base/containers/sort.h"
#include "kernel/format/kallsyms.h"

void image_index_release(struct image_index *index)
{
	free(index->by_name.items);
	free(index->by_address.items);
}

static struct symv_error *build(struct image_index *index)
{
	const struct elf *image = index->image;
	index->symbols = elf_symbols_in(image, elf_section_of_type(image, SHT_SYMTAB));
	index->by_name.count = index->by_address.count = 0;
	for (size_t i = 0; i < index->symbols.count; i++) {
		struct elf_symbol symbol = elf_symbol_at(&index->symbols, i);
		if (!symbol.section || !(image->sections[symbol.section].flags & SHF_EXECINSTR) ||
		    symbol.type == STT_SECTION)
			continue;
		struct span name = span_of_string(elf_symbol_name(&index->symbols, &symbol));
		if (name.size == 0 || kallsyms_is_mapping_symbol(name))
			continue;
		/* The low bit of an ARM function's address only says that it is Thumb code. */
		uint64_t address = symbol.value & (image->machine == EM_ARM ? ~UINT64_C(1) : UINT64_MAX);
		if (!array_append(&index->by_name, (struct keyed){ (uint32_t)hash_bytes(name), i }) ||
		    !array_append(&index->by_address, (struct keyed){ address, i }))
			return error_no_memory();
	}
	index->built = sort_keyed(index->by_name.items, index->by_name.count) &&
		       sort_keyed(index->by_address.items, index->by_address.count);
	return index->built ? NULL : error_no_memory();
}

static struct image_function measure(const struct image_index *index, const struct elf_symbol *symbol)
{
	const struct elf_section *section = &index->image->sections[symbol->section];
	uint64_t start = symbol->value & (index->image->machine == EM_ARM ? ~UINT64_C(1) : UINT64_MAX);
	uint64_t end = section->address + section->size;
	size_t after = keyed_count_at_most(index->by_address.items, index->by_address.count, start);
	uint64_t next = after < index->by_address.count ? index->by_address.items[after].key : UINT64_MAX;
	/* A symbol at the very end of a module's section starts another section, which the loader places anew. */
	bool last = next > end || (next == end && index->image->type == ET_REL);
	if (last)
		next = MAX(end, start);
	return (struct image_function){ { start }, symbol->size, next - start, last };
}

struct symv_error *image_index_find(struct image_index *index, struct span name, image_functions *ret)
{
	if (!index->built)
		TRY(build(index));
	uint64_t key = (uint32_t)hash_bytes(name);
	size_t end = keyed_count_at_most(index->by_name.items, index->by_name.count, key);
	for (size_t i = key ? keyed_count_at_most(index->by_name.items, end, key - 1) : 0; i < end; i++) {
		struct elf_symbol symbol = elf_symbol_at(&index->symbols, (size_t)index->by_name.items[i].value);
		if (span_is(name, elf_symbol_name(&index->symbols, &symbol)) &&
		    !array_append(ret, measure(index, &symbol)))
			return error_no_memory();
	}
	return NULL;
}
