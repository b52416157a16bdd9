#include "stack/rule_cache.h"

#include "base/hash.h"
#include "stack/tables.h"

/* The top two bits are set in no user address and no file offset. One recording can have code of both widths. */
static uint64_t key_of(const struct rule_cache *cache, uint64_t position, bool is_return)
{
	return position | (uint64_t)is_return << 63 | (uint64_t)(cache->machine->word_size != WORD_SIZE) << 62;
}

static const struct rule *compile(struct rule_cache *cache, const struct code_place *place, bool is_return)
{
	if (cache->pool_used + RULE_LARGEST_SIZE > sizeof(cache->pool)) {
		memset(cache->by_address, 0, sizeof(cache->by_address));
		memset(cache->by_file, 0, sizeof(cache->by_file));
		cache->pool_used = 0;
	}
	struct rule *rule = (struct rule *)(cache->pool + cache->pool_used);
	unwind_tables_compile(place->tables, cache->machine, place->offset, is_return, rule);
	cache->pool_used += sizeof(*rule) + rule->recovery_count * sizeof(struct recovery);
	return rule;
}

static const struct rule *rule_at_place(struct rule_cache *cache, const struct code_place *place, bool is_return)
{
	static const struct rule unmapped = { .kind = RULE_UNMAPPED };
	static const struct rule generated = { .kind = RULE_GENERATED };
	static const struct rule missing_file = { .kind = RULE_MISSING_FILE };
	if (place->kind == CODE_UNMAPPED)
		return &unmapped;
	if (place->kind != CODE_IN_FILE)
		return place->kind == CODE_ANONYMOUS ? &generated : &missing_file;
	uint64_t serial = unwind_tables_serial(place->tables);
	uint64_t key = key_of(cache, place->offset.value, is_return);
	struct file_slot *slot = &cache->by_file[hash_pair(serial, key) % RULE_FILE_SLOTS];
	if (!slot->rule || slot->serial != serial || slot->key != key)
		*slot = (struct file_slot){ serial, key, compile(cache, place, is_return) };
	return slot->rule;
}

const struct rule *rule_cache_find(struct rule_cache *cache, struct process_view *view, uint64_t address,
				   bool is_return)
{
	if (unlikely(address == 0 || address >> 62))
		return rule_at_place(cache, &(struct code_place){ .kind = CODE_UNMAPPED }, is_return);
	uint64_t key = key_of(cache, address, is_return);
	struct address_slot *slot = &cache->by_address[hash_pair(view->identity, key) % RULE_ADDRESS_SLOTS];
	if (view->identity && likely(slot->key == key && slot->identity == view->identity &&
				     view->time_ns >= slot->from_ns && view->time_ns < slot->until_ns))
		return slot->rule;
	struct code_place place = view->find_code(view, address - is_return);
	const struct rule *rule = rule_at_place(cache, &place, is_return);
	if (view->identity && place.until_ns)
		*slot = (struct address_slot){ view->identity, key, view->time_ns, place.until_ns, rule };
	return rule;
}
