#include "profile/query/events.h"

#include "base/containers/intern.h"

typedef ARRAY(struct event_side) side_list;

/* Groups the counts by type. `*ret_counts` holds what the sides point to. */
static struct symv_error *split_by_type(const struct profile *profile, side_list *ret,
					const struct profile_count ***ret_counts)
{
	auto_free struct event_side *sides = calloc(profile->type_count + 1, sizeof(*sides));
	const struct profile_count **next = calloc(profile->count_count + 1, sizeof(const struct profile_count *));
	*ret_counts = next;
	if (!sides || !next)
		return error_no_memory();
	for (size_t i = 0; i < profile->count_count; i++)
		sides[profile->counts[i].type].count_count++;
	for (size_t i = 0; i < profile->type_count; i++) {
		size_t count = sides[i].count_count;
		sides[i] = (struct event_side){ .profile = profile, .type = &profile->types[i], .counts = next };
		next += count;
	}
	for (size_t i = 0; i < profile->count_count; i++) {
		const struct profile_count *count = &profile->counts[i];
		struct event_side *side = &sides[count->type];
		side->counts[side->count_count++] = count;
		side->samples += count->samples;
		side->period += count->period;
	}
	for (size_t i = 0; i < profile->type_count; i++) {
		if (sides[i].samples && !array_append(ret, sides[i]))
			return error_no_memory();
	}
	return NULL;
}

/* "cycles" of "cycles:u". A tracepoint's colon is part of its name. */
static struct span name_without_modifiers(const struct sample_type *type)
{
	if (type->flags & SAMPLE_TYPE_TRACEPOINT)
		return span_of_string(type->name);
	return span_of(type->name, strcspn(type->name, ":"));
}

static bool measures_cpu_time(const struct sample_type *type)
{
	struct span name = name_without_modifiers(type);
	return span_is(name, "cycles") || span_is(name, "cpu-cycles") || span_is(name, "cpu-clock") ||
	       span_is(name, "task-clock");
}

/* Zero if the two cannot be compared. */
static int likeness(const struct sample_type *a, const struct sample_type *b)
{
	return (strcmp(a->name, b->name) == 0) + span_equal(name_without_modifiers(a), name_without_modifiers(b)) +
	       (measures_cpu_time(a) && measures_cpu_time(b));
}

static const struct event_side *counterpart(const side_list *base, const struct sample_type *type)
{
	const struct event_side *best = NULL;
	int best_likeness = 0;
	for (size_t i = 0; i < base->count; i++) {
		int found = likeness(type, base->items[i].type);
		if (found > best_likeness) {
			best = &base->items[i];
			best_likeness = found;
		}
	}
	return best;
}

struct symv_error *reported_events_find(const struct profile *const profiles[SIDE_COUNT], struct notices *notices,
					struct reported_events *ret)
{
	auto_array side_list current = { 0 };
	auto_array side_list base = { 0 };
	TRY(split_by_type(profiles[SIDE_NEW], &current, &ret->counts[SIDE_NEW]));
	if (profiles[SIDE_BASE])
		TRY(split_by_type(profiles[SIDE_BASE], &base, &ret->counts[SIDE_BASE]));
	for (size_t i = 0; i < current.count; i++) {
		struct reported_event event = { .sides[SIDE_NEW] = current.items[i] };
		const struct event_side *earlier = counterpart(&base, current.items[i].type);
		if (earlier) {
			event.sides[SIDE_BASE] = *earlier;
		} else if (profiles[SIDE_BASE]) {
			notice_warn(notices, "%s is left out: the base has no samples of it",
				    current.items[i].type->name);
			continue;
		}
		if (!array_append(&ret->list, event))
			return error_no_memory();
	}
	if (profiles[SIDE_BASE] && ret->list.count == 0)
		return error_new(SYMV_ERROR_MISMATCH,
				 "%s and %s have no sampled event in common; record both with the same event",
				 profiles[SIDE_NEW]->recordings[0]->name, profiles[SIDE_BASE]->recordings[0]->name);
	return NULL;
}

void reported_events_release(struct reported_events *events)
{
	free(events->list.items);
	for (enum side side = 0; side < SIDE_COUNT; side++)
		free(events->counts[side]);
}

struct symv_error *event_merge_by_thread_name(const struct event_side *side, count_list *ret)
{
	scoped(intern_release) struct intern_table keys = { 0 };
	for (size_t i = 0; i < side->count_count; i++) {
		const struct profile_count *count = side->counts[i];
		const uint64_t key[] = { (uintptr_t)side->profile->threads[count->thread].comm, count->stack };
		uint32_t number = intern(&keys, span_of(key, sizeof(key)));
		if (number < ret->count) {
			ret->items[number].samples += count->samples;
			ret->items[number].period += count->period;
		} else if (number == INTERN_NONE || !array_append(ret, *count)) {
			return error_no_memory();
		}
	}
	return NULL;
}
