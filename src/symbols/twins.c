#include "symbols/twins.h"

#include "symbols/demangle.h"
#include "symbols/spelling.h"

bool linker_may_fold(const struct elf *elf)
{
	static const char *const marks[] = { "LLD ", "mold ", "Wild " };
	struct span comment = elf_section_raw(elf, elf_section_named(elf, ".comment"));
	for (size_t i = 0; comment.size && i < ARRAY_SIZE(marks); i++)
		if (memmem(comment.data, comment.size, marks[i], strlen(marks[i])))
			return true;
	return elf_is_from_gold(elf);
}

static bool are_one_function(const char *a, const char *b)
{
	return spells_same_function(a, b) || is_internal_alias(a, b);
}

/* Compilers fold too: gcc static functions, and LLVM those of C++ and Rust. */
static bool may_be_folded(const struct naming *naming, const char *name, bool by_folding_linker)
{
	return by_folding_linker || naming->symbol_file || (looks_mangled(name) && looks_mangled(naming->symbol));
}

bool twins_list(struct naming *naming, bool by_folding_linker, struct arena *arena)
{
	const char *const *described = naming->twins;
	naming->twins = NULL;
	if (!naming->symbol)
		return true;
	const char *shown = naming->frame_count ? naming->frames[naming->frame_count - 1].function : naming->symbol;
	size_t described_count = 0, count = 0;
	while (described && described[described_count])
		described_count++;
	size_t symbol_count = (size_t)naming->alias_count + 1;
	const char **twins = NULL;
	for (size_t i = 0; i < symbol_count + described_count; i++) {
		const char *name = i >= symbol_count ? described[i - symbol_count]
				   : i               ? naming->aliases[i - 1]
						     : naming->symbol;
		if (name == shown || !may_be_folded(naming, name, by_folding_linker) || are_one_function(shown, name))
			continue;
		/* Symbols are in order of their names, but those from debug information are not. */
		bool is_listed = false;
		for (size_t j = i < symbol_count && count ? count - 1 : 0; j < count && !is_listed; j++)
			is_listed = are_one_function(name, twins[j]);
		if (is_listed)
			continue;
		if (!twins && !(twins = arena_array(arena, symbol_count + described_count + 1, sizeof(*twins))))
			return false;
		twins[count++] = name;
	}
	naming->twins = twins;
	return true;
}
