#include "annotate/weights.h"

static int by_location(const void *left, const void *right)
{
	return COMPARE(((const struct weight_link *)left)->location, ((const struct weight_link *)right)->location);
}

struct symv_error *weights_add(struct weights *weights, const struct event_side *event)
{
	const struct profile *profile = event->profile;
	const struct weight_link *links = weights->links.items;
	array_sort(weights->links.items, weights->links.count, sizeof(*links), by_location);
	auto_free size_t *first_link = calloc(profile->location_count + 1, sizeof(*first_link));
	if (!first_link)
		return error_no_memory();
	for (size_t location = 0, next = 0; location <= profile->location_count; location++) {
		while (next < weights->links.count && links[next].location < location)
			next++;
		first_link[location] = next;
	}
	for (size_t i = 0; i < event->count_count; i++) {
		const struct profile_count *count = event->counts[i];
		const struct profile_stack *stack = &profile->stacks[count->stack];
		uint64_t weight = event_weight(event, count);
		for (size_t depth = 0; depth < stack->depth; depth++) {
			uint32_t location = stack->locations[depth];
			for (size_t j = first_link[location]; j < first_link[location + 1]; j++) {
				struct annotated_share *share = links[j].share;
				if (depth == profile_own_depth(profile, count) && links[j].is_innermost) {
					share->samples += count->samples;
					share->period += count->period;
					share->self_weight += weight;
				}
				if (share->last_counted != i + 1)
					share->total_weight += weight;
				share->last_counted = i + 1;
			}
		}
	}
	weights->links.count = 0;
	return NULL;
}
