#include "dwarf/intervals.h"

void flattener_release(struct flattener *flattener)
{
	free(flattener->order.items);
	free(flattener->heap.items);
}

/* A binary heap with the lowest value on top. */
static void heap_push(struct interval *heap, size_t count, struct interval item)
{
	size_t place = count;
	for (; place && heap[(place - 1) / 2].value > item.value; place = (place - 1) / 2)
		heap[place] = heap[(place - 1) / 2];
	heap[place] = item;
}

/* `count` is what remains. */
static void heap_pop(struct interval *heap, size_t count)
{
	struct interval item = heap[count];
	size_t place = 0;
	for (size_t child; (child = 2 * place + 1) < count; place = child) {
		child += child + 1 < count && heap[child + 1].value < heap[child].value;
		if (heap[child].value >= item.value)
			break;
		heap[place] = heap[child];
	}
	heap[place] = item;
}

/* Writes at most two intervals for each one given, and says how many. */
static size_t sweep(const struct interval *intervals, const struct keyed *order, size_t count, struct interval *heap,
		    struct interval *ret)
{
	size_t written = 0;
	size_t open = 0;
	uint64_t position = 0;
	for (size_t next = 0; next < count || open;) {
		if (!open)
			position = order[next].key;
		for (; next < count && order[next].key <= position; next++)
			heap_push(heap, open++, intervals[order[next].value]);
		uint64_t end = next < count ? MIN(heap->end, order[next].key) : heap->end;
		if (end > position) {
			if (written && ret[written - 1].end == position && ret[written - 1].value == heap->value)
				ret[written - 1].end = end;
			else
				ret[written++] = (struct interval){ position, end, heap->value };
			position = end;
		}
		while (open && heap->end <= position)
			heap_pop(heap, --open);
	}
	return written;
}

bool intervals_flatten(struct flattener *flattener, const struct interval *intervals, size_t count, interval_array *ret)
{
	if (count == 0)
		return true;
	if (!array_reserve(&flattener->order, count) || !array_reserve(&flattener->heap, count) ||
	    !array_reserve(ret, ret->count + 2 * count))
		return false;
	struct keyed *order = flattener->order.items;
	for (size_t i = 0; i < count; i++)
		order[i] = (struct keyed){ intervals[i].start, i };
	if (!sort_keyed(order, count))
		return false;
	ret->count += sweep(intervals, order, count, flattener->heap.items, ret->items + ret->count);
	return true;
}
