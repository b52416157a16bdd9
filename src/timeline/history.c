#include "timeline/history.h"

#include "base/containers/sort_by_member.h"

void history_release(struct history *history)
{
	free(history->entries.items);
	map_release(&history->latest);
}

bool history_add(struct history *history, uint32_t key, uint64_t time_ns, const void *value)
{
	return array_append(&history->entries, (struct history_entry){ key, time_ns, value }) &&
	       map_put(&history->latest, key, history->entries.count - 1);
}

const void *history_latest(const struct history *history, uint32_t key)
{
	uint64_t index = map_get(&history->latest, key);
	return index == MAP_ABSENT ? NULL : history->entries.items[index].value;
}

bool history_seal(struct history *history)
{
	map_release(&history->latest);
	return array_sort_by_member(&history->entries, key);
}

const void *history_at(const struct history *history, uint32_t key, uint64_t time_ns, uint64_t *until_ns)
{
	const struct history_entry *entries = history->entries.items;
	size_t low = partition_point(i, 0, history->entries.count,
				     entries[i].key < key || (entries[i].key == key && entries[i].time_ns <= time_ns));
	if (low < history->entries.count && entries[low].key == key)
		*until_ns = MIN(*until_ns, entries[low].time_ns);
	return low && entries[low - 1].key == key ? entries[low - 1].value : NULL;
}
