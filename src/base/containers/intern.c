#include "base/containers/intern.h"

#include "base/hash.h"

struct intern_slot {
	uint32_t hash;
	uint32_t number;
};

void intern_release(struct intern_table *table)
{
	free(table->keys.items);
	free(table->slots);
	arena_release(&table->arena);
	*table = (struct intern_table){ 0 };
}

static struct intern_slot *slot_for(const struct intern_table *table, struct span key, uint32_t hash)
{
	for (size_t index = hash;; index++) {
		struct intern_slot *slot = &table->slots[index & (table->capacity - 1)];
		if (slot->number == INTERN_NONE ||
		    (slot->hash == hash && span_equal(table->keys.items[slot->number], key)))
			return slot;
	}
}

static bool grow(struct intern_table *table)
{
	size_t capacity = MAX(table->capacity * 2, 16);
	struct intern_slot *slots = capacity > UINT32_MAX ? NULL : reallocarray(NULL, capacity, sizeof(*slots));
	if (!slots)
		return false;
	memset(slots, 0xff, capacity * sizeof(*slots));
	for (size_t i = 0; i < table->capacity; i++) {
		if (table->slots[i].number == INTERN_NONE)
			continue;
		size_t index = table->slots[i].hash;
		while (slots[index & (capacity - 1)].number != INTERN_NONE)
			index++;
		slots[index & (capacity - 1)] = table->slots[i];
	}
	free(table->slots);
	table->slots = slots;
	table->capacity = capacity;
	return true;
}

uint32_t intern(struct intern_table *table, struct span key)
{
	if (table->keys.count >= table->capacity / 2 && !grow(table))
		return INTERN_NONE;
	uint32_t hash = (uint32_t)hash_bytes(key);
	struct intern_slot *slot = slot_for(table, key, hash);
	if (slot->number == INTERN_NONE) {
		const char *copy = arena_string(&table->arena, key);
		if (!copy || !array_append(&table->keys, span_of(copy, key.size)))
			return INTERN_NONE;
		*slot = (struct intern_slot){ hash, (uint32_t)(table->keys.count - 1) };
	}
	return slot->number;
}

uint32_t intern_find(const struct intern_table *table, struct span key)
{
	return table->capacity ? slot_for(table, key, (uint32_t)hash_bytes(key))->number : INTERN_NONE;
}
