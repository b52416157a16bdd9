#include "profile/twin_picker.h"

#include "base/containers/map.h"

struct picker {
	const struct frame_table *table;
	profile_location_list *locations;
	struct arena *arena;
	struct map by_call;   /* from a caller and a callee to the callee's location */
	struct map by_choice; /* from a callee and a choice to the same */
};

static void picker_release(struct picker *picker)
{
	map_release(&picker->by_call);
	map_release(&picker->by_choice);
}

static const struct symv_result *result_at(const struct picker *picker, uint32_t location)
{
	return picker->locations->items[location].result;
}

/* The lines and inlined calls are those of the function that was shown, so a twin gets none. NULL without memory. */
static const struct symv_result *make_result(struct arena *arena, const struct symv_result *folded, size_t choice)
{
	struct symv_result result = *folded;
	result.twins = NULL;
	if (choice == 0)
		return arena_copy(arena, &result, sizeof(result));
	const struct symv_twins *twins = folded->twins;
	const struct symv_frame spellings[] = { { .function = twins->names[choice - 1] },
						{ .function = twins->linkage_names[choice - 1] } };
	const char **aliases = arena_copy(arena, twins->names, twins->count * sizeof(*aliases));
	result.frames = arena_copy(arena, spellings, sizeof(spellings));
	if (!aliases || !result.frames)
		return NULL;
	aliases[choice - 1] = folded->frames[folded->frame_count - 1].function;
	result.linkage_frames = result.frames + 1;
	result.frame_count = 1;
	result.symbol = result.linkage_frames->function;
	result.symbol_file = NULL;
	result.aliases = aliases;
	result.alias_count = twins->count;
	return arena_copy(arena, &result, sizeof(result));
}

static struct symv_error *number_choice(struct picker *picker, uint32_t callee, size_t choice, uint64_t *ret)
{
	uint64_t key = (uint64_t)callee << 32 | choice;
	*ret = map_get(&picker->by_choice, key);
	if (*ret != MAP_ABSENT)
		return NULL;
	*ret = picker->locations->count;
	struct profile_location location = picker->locations->items[callee];
	location.result = make_result(picker->arena, location.result, choice);
	bool added =
		location.result && array_append(picker->locations, location) && map_put(&picker->by_choice, key, *ret);
	return added ? NULL : error_no_memory();
}

static struct symv_error *pick(struct picker *picker, uint32_t caller, uint32_t callee, uint64_t *ret)
{
	uint64_t key = (uint64_t)caller << 32 | callee;
	*ret = map_get(&picker->by_call, key);
	if (*ret != MAP_ABSENT)
		return NULL;
	*ret = callee;
	const struct symv_location *site = &frame_table_location(picker->table, caller)->location;
	ptrdiff_t choice = -1;
	if (site->object && (site->flags & SYMV_QUERY_RETURN_ADDRESS) && result_at(picker, caller)->frame_count)
		TRY(location_pick_twin(site, result_at(picker, callee), &choice));
	if (choice >= 0)
		TRY(number_choice(picker, callee, (size_t)choice, ret));
	return map_put(&picker->by_call, key, *ret) ? NULL : error_no_memory();
}

/* From the root, since the calls of a folded caller are known only for the function that its frames describe. */
static struct symv_error *pick_in_stack(struct picker *picker, struct profile_stack *stack)
{
	const uint32_t *original = stack->locations;
	uint32_t *changed = NULL;
	for (size_t i = stack->depth; i-- > 1;) {
		const struct symv_result *caller = result_at(picker, stack->locations[i]);
		if (!result_at(picker, original[i - 1])->twins || caller->twins ||
		    caller->frames != result_at(picker, original[i])->frames)
			continue;
		uint64_t picked;
		TRY(pick(picker, original[i], original[i - 1], &picked));
		if (picked == original[i - 1])
			continue;
		if (!changed && !(changed = arena_copy(picker->arena, original, stack->depth * sizeof(*original))))
			return error_no_memory();
		changed[i - 1] = (uint32_t)picked;
		stack->locations = changed;
	}
	return NULL;
}

struct symv_error *pick_twins(const struct frame_table *table, profile_location_list *locations,
			      struct profile_stack *stacks, size_t stack_count, struct arena *arena)
{
	scoped(picker_release) struct picker picker = { .table = table, .locations = locations, .arena = arena };
	bool has_twins = false;
	for (uint32_t i = 0; i < locations->count && !has_twins; i++)
		has_twins = result_at(&picker, i)->twins;
	for (size_t i = 0; has_twins && i < stack_count; i++)
		TRY(pick_in_stack(&picker, &stacks[i]));
	return NULL;
}
