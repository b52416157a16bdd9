/* A hash table from 64-bit keys to 64-bit values, usually indexes into an array. All zeros is an empty map. */
#pragma once

#include "base/hash.h"
#include "base/scope.h"

/* The one value that cannot be stored. */
#define MAP_ABSENT UINT64_MAX

struct map_slot {
	uint64_t key;
	uint64_t value;
};

/* To visit every entry, read the slots up to `capacity` whose value is not MAP_ABSENT. */
struct map {
	struct map_slot *slots;
	size_t capacity;
	size_t count;
};

void map_release(struct map *map);
/* Adds or replaces. False without memory. */
must_check bool map_put(struct map *map, uint64_t key, uint64_t value);
void map_remove(struct map *map, uint64_t key);

static inline size_t map_home(const struct map *map, uint64_t key)
{
	return (size_t)hash_pair(key, 0) & (map->capacity - 1);
}

/* The key's slot, or the free one where it belongs. The map must have a capacity. */
static inline struct map_slot *map_slot_for(const struct map *map, uint64_t key)
{
	size_t index = map_home(map, key);
	while (map->slots[index].value != MAP_ABSENT && map->slots[index].key != key)
		index = (index + 1) & (map->capacity - 1);
	return &map->slots[index];
}

static inline uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->count ? map_slot_for(map, key)->value : MAP_ABSENT;
}
