#include "symbols/agreement.h"

#include "symbols/demangle.h"
#include "symbols/spelling.h"

enum {
	HASHED_NAME_LIMIT = 1024
};

void agreement_check_release(struct agreement_check *check)
{
	map_release(&check->symbol_names);
}

static bool any_symbol(const struct naming *naming, const char *function, bool (*test)(const char *, const char *))
{
	bool found = naming->symbol && test(function, naming->symbol);
	for (size_t i = 0; !found && i < naming->alias_count; i++)
		found = test(function, naming->aliases[i]);
	return found;
}

bool naming_has_symbol_for(const struct naming *naming, const char *function)
{
	return any_symbol(naming, function, spells_same_function);
}

/* Under its whole name, and under that without a compiler's suffix. */
static bool list_name(struct map *names, const char *name)
{
	struct span text = span_of(name, strnlen(name, HASHED_NAME_LIMIT));
	const char *dot = memchr(name, '.', text.size);
	return map_put(names, hash_bytes(text), 0) &&
	       (!dot || map_put(names, hash_bytes(span_head(text, (size_t)(dot - name))), 0));
}

static struct symv_error *has_symbol_named(struct agreement_check *check, const char *name, bool *ret)
{
	const range_list *ranges;
	TRY(symbol_table_ranges(check->symbols, &ranges));
	for (size_t i = 0; !check->names_listed && i < ranges->count; i++) {
		const struct symbol_range *range = &ranges->items[i];
		for (size_t j = 0; range->start == range->symbol_address && j <= range->alias_count; j++)
			if (!list_name(&check->symbol_names, j ? range->aliases[j - 1] : range->name))
				return error_no_memory();
	}
	check->names_listed = true;
	*ret = map_get(&check->symbol_names, hash_bytes(span_of(name, strnlen(name, HASHED_NAME_LIMIT)))) != MAP_ABSENT;
	return NULL;
}

/* GHC starts a function one byte before its symbol. */
static bool starts_apart(elf_vaddr address, const struct naming *naming)
{
	uint32_t distance = (uint32_t)(address.value - naming->symbol_offset) - naming->described.start;
	return naming->symbol_size && naming->described.size && distance > 1;
}

/* A function without a symbol of its own is live only if a symbol, or else the unwind table, has its very extent. */
static bool is_live(const struct agreement_check *check, elf_vaddr address, const struct naming *naming)
{
	uint64_t start = address.value - (uint32_t)((uint32_t)address.value - naming->described.start);
	uint64_t size = naming->symbol_size ?: function_size_at(check->bounds, start);
	return naming->described.size && naming->described.size == size;
}

struct symv_error *agreement_of(struct agreement_check *check, elf_vaddr address, const struct naming *naming,
				enum agreement *ret)
{
	const char *function = naming->frames[naming->frame_count - 1].function;
	*ret = starts_apart(address, naming) ? AGREEMENT_MOVED : AGREEMENT_HOLDS;
	if (*ret == AGREEMENT_MOVED || !function || naming_has_symbol_for(naming, function))
		return NULL;
	if (check->keeps_discarded_offsets && !is_live(check, address, naming)) {
		*ret = AGREEMENT_MOVED;
		return NULL;
	}
	if (!naming->symbol)
		return NULL;
	bool is_elsewhere;
	TRY(has_symbol_named(check, function, &is_elsewhere));
	/* Gold drops the symbol of a static function that it folds. */
	bool may_lack_symbol = check->keeps_discarded_offsets || !naming->symbol_size ||
			       any_symbol(naming, function, is_internal_alias);
	if (is_elsewhere)
		*ret = AGREEMENT_MOVED;
	else if (!may_lack_symbol)
		*ret = looks_mangled(naming->symbol) && !looks_mangled(function) ? AGREEMENT_MOVED : AGREEMENT_RENAMED;
	return NULL;
}
