#include "input/merge_heap.h"

static bool comes_before(struct keyed a, struct keyed b)
{
	return a.key < b.key || (a.key == b.key && a.value < b.value);
}

void merge_heap_release(struct merge_heap *heap)
{
	free(heap->entries.items);
}

bool merge_heap_push(struct merge_heap *heap, uint64_t time, uint64_t run)
{
	struct keyed entry = { time, run };
	if (!array_append(&heap->entries, entry))
		return false;
	struct keyed *items = heap->entries.items;
	size_t hole = heap->entries.count - 1;
	for (; hole && comes_before(entry, items[(hole - 1) / 2]); hole = (hole - 1) / 2)
		items[hole] = items[(hole - 1) / 2];
	items[hole] = entry;
	return true;
}

static void replace_top(struct merge_heap *heap, struct keyed entry)
{
	struct keyed *items = heap->entries.items;
	size_t hole = 0;
	for (size_t child; (child = 2 * hole + 1) < heap->entries.count; hole = child) {
		child += child + 1 < heap->entries.count && comes_before(items[child + 1], items[child]);
		if (!comes_before(items[child], entry))
			break;
		items[hole] = items[child];
	}
	items[hole] = entry;
}

void merge_heap_raise_top(struct merge_heap *heap, uint64_t time)
{
	replace_top(heap, (struct keyed){ time, heap->entries.items[0].value });
}

void merge_heap_pop(struct merge_heap *heap)
{
	replace_top(heap, heap->entries.items[--heap->entries.count]);
}
