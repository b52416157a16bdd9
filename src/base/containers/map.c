#include "base/containers/map.h"

void map_release(struct map *map)
{
	free(map->slots);
	*map = (struct map){ 0 };
}

static bool grow(struct map *map)
{
	struct map grown = { .capacity = MAX(map->capacity * 2, 16), .count = map->count };
	grown.slots = reallocarray(NULL, grown.capacity, sizeof(*grown.slots));
	if (!grown.slots)
		return false;
	memset(grown.slots, 0xff, grown.capacity * sizeof(*grown.slots));
	for (size_t i = 0; i < map->capacity; i++)
		if (map->slots[i].value != MAP_ABSENT)
			*map_slot_for(&grown, map->slots[i].key) = map->slots[i];
	free(map->slots);
	*map = grown;
	return true;
}

bool map_put(struct map *map, uint64_t key, uint64_t value)
{
	if (map->count >= map->capacity / 2 && !grow(map))
		return false;
	struct map_slot *slot = map_slot_for(map, key);
	map->count += slot->value == MAP_ABSENT;
	*slot = (struct map_slot){ key, value };
	return true;
}

void map_remove(struct map *map, uint64_t key)
{
	if (map_get(map, key) == MAP_ABSENT)
		return;
	/* Shift later entries back over the hole, so that a long-lived map never fills with tombstones. */
	size_t mask = map->capacity - 1;
	size_t hole = (size_t)(map_slot_for(map, key) - map->slots);
	for (size_t i = (hole + 1) & mask; map->slots[i].value != MAP_ABSENT; i = (i + 1) & mask) {
		if (((i - map_home(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
			map->slots[hole] = map->slots[i];
			hole = i;
		}
	}
	map->slots[hole].value = MAP_ABSENT;
	map->count--;
}
