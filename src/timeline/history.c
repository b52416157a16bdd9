#include "timeline/history.h"

#include "base/sort.h"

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
	size_t count = history->entries.count;
	auto_free struct keyed *order = calloc(count + 1, sizeof(*order));
	auto_free struct history_entry *sorted = calloc(count + 1, sizeof(*sorted));
	if (!order || !sorted)
		return false;
	for (size_t i = 0; i < count; i++)
		order[i] = (struct keyed){ history->entries.items[i].key, i };
	if (!sort_keyed(order, count))
		return false;
	for (size_t i = 0; i < count; i++)
		sorted[i] = history->entries.items[order[i].value];
	free(history->entries.items);
	history->entries.items = take_ptr(sorted);
	history->entries.capacity = count;
	return true;
}

const void *history_at(const struct history *history, uint32_t key, uint64_t time_ns, uint64_t *until_ns)
{
	const struct history_entry *entries = history->entries.items;
	size_t low = 0;
	for (size_t high = history->entries.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (entries[middle].key < key || (entries[middle].key == key && entries[middle].time_ns <= time_ns))
			low = middle + 1;
		else
			high = middle;
	}
	if (low < history->entries.count && entries[low].key == key)
		*until_ns = MIN(*until_ns, entries[low].time_ns);
	return low && entries[low - 1].key == key ? entries[low - 1].value : NULL;
}
