#include "profile/query/events.h"

#include "base/containers/intern.h"
#include "profile/query/event_name.h"

typedef ARRAY(struct event_side) side_list;

static const struct sample_type wall_type = { .name = EVENT_NAME_WALL,
					      .flags = SAMPLE_TYPE_HAS_TIME,
					      .unit = UNIT_WALL_TIME };

static size_t first_with_unit(const struct profile *profile, enum sample_unit unit)
{
	size_t type = 0;
	while (type < profile->type_count && profile->types[type].unit != unit)
		type++;
	return type;
}

/* Wall time takes the place of its two parts. A second clock or kind of wait measures the same time, and stays apart.
 */
struct wall_parts {
	size_t cpu;
	size_t wait;
	bool has_both;
};

static struct wall_parts wall_parts_of(const struct profile *profile)
{
	struct wall_parts parts = { .cpu = first_with_unit(profile, UNIT_CPU_TIME),
				    .wait = first_with_unit(profile, UNIT_WAIT_TIME) };
	parts.has_both = parts.cpu < profile->type_count && parts.wait < profile->type_count;
	return parts;
}

bool profile_has_wall_time(const struct profile *profile)
{
	return wall_parts_of(profile).has_both;
}

static size_t event_of_type(struct wall_parts wall, size_t type)
{
	return wall.has_both && type == wall.wait ? wall.cpu : type;
}

/* Groups the counts by event. `*ret_counts` holds what the sides point to. */
static struct symv_error *split_by_event(const struct profile *profile, side_list *ret,
					 const struct profile_count ***ret_counts)
{
	auto_free struct event_side *sides = calloc(profile->type_count + 1, sizeof(*sides));
	const struct profile_count **next = calloc(profile->count_count + 1, sizeof(const struct profile_count *));
	*ret_counts = next;
	if (!sides || !next)
		return error_no_memory();
	struct wall_parts wall = wall_parts_of(profile);
	for (size_t i = 0; i < profile->count_count; i++)
		sides[event_of_type(wall, profile->counts[i].type)].count_count++;
	for (size_t i = 0; i < profile->type_count; i++) {
		size_t count = sides[i].count_count;
		sides[i] = (struct event_side){ .profile = profile, .type = &profile->types[i], .counts = next };
		next += count;
		if (wall.has_both && i == wall.cpu)
			sides[i].type = &wall_type;
		else if (profile->periods[i].least == profile->periods[i].most &&
			 profile->types[i].unit != UNIT_WAIT_TIME)
			sides[i].even_period = profile->periods[i].most;
	}
	for (size_t i = 0; i < profile->count_count; i++) {
		const struct profile_count *count = &profile->counts[i];
		struct event_side *side = &sides[event_of_type(wall, count->type)];
		side->counts[side->count_count++] = count;
		side->samples += count->samples;
		side->period += count->period;
		if (profile->types[count->type].unit == UNIT_WAIT_TIME)
			side->waiting_period += count->period;
	}
	for (size_t i = 0; i < profile->type_count; i++) {
		if (event_total_weight(&sides[i]) && !array_append(ret, sides[i]))
			return error_no_memory();
	}
	return NULL;
}

static const struct event_side *counterpart(const side_list *base, const struct sample_type *type)
{
	const struct event_side *best = NULL;
	int best_likeness = 0;
	for (size_t i = 0; i < base->count; i++) {
		int found = event_likeness(type, base->items[i].type);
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
	TRY(split_by_event(profiles[SIDE_NEW], &current, &ret->counts[SIDE_NEW]));
	if (profiles[SIDE_BASE])
		TRY(split_by_event(profiles[SIDE_BASE], &base, &ret->counts[SIDE_BASE]));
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
	if (!profiles[SIDE_BASE] || ret->list.count || !current.count)
		return NULL;
	if (profile_has_wall_time(profiles[SIDE_NEW]) != profile_has_wall_time(profiles[SIDE_BASE]))
		return error_new(SYMV_ERROR_MISMATCH,
				 "of %s and %s, only one has waits; compare their CPU time with --event cpu-clock, or "
				 "record both with --off-cpu",
				 profiles[SIDE_NEW]->recordings[0]->name, profiles[SIDE_BASE]->recordings[0]->name);
	return error_new(SYMV_ERROR_MISMATCH,
			 "%s and %s have no sampled event in common; record both with the same events, or "
			 "choose one with --event",
			 profiles[SIDE_NEW]->recordings[0]->name, profiles[SIDE_BASE]->recordings[0]->name);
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
		const uint64_t key[] = { (uintptr_t)side->profile->threads[count->thread].comm, count->stack,
					 count->type, count->state };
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

bool event_amounts_compare(const struct reported_event *event)
{
	const struct event_side *now = &event->sides[SIDE_NEW], *base = &event->sides[SIDE_BASE];
	if (!base->profile || !now->period != !base->period)
		return false;
	return now->type->unit == base->type->unit &&
	       (now->type->unit != UNIT_EVENTS ||
		span_equal(event_plain_name(now->type), event_plain_name(base->type)));
}

const char *wait_state_name(enum wait_state state)
{
	static const char *const names[WAIT_STATE_COUNT] = {
		[WAIT_SLEEPING] = "sleeping", [WAIT_IO] = "io", [WAIT_RUNNABLE] = "runnable"
	};
	return names[state];
}

const char *count_state_name(const struct profile *profile, const struct profile_count *count)
{
	if (profile->types[count->type].unit != UNIT_WAIT_TIME)
		return "running";
	return wait_state_name(count->state) ?: "waiting";
}

bool event_is_of_whole_runs(const struct reported_event *event)
{
	bool whole = event_amounts_compare(event);
	for (enum side side = 0; whole && side < SIDE_COUNT; side++) {
		const struct profile *profile = event->sides[side].profile;
		const struct recording *recording = profile->recordings[0];
		whole = profile->recording_count == 1 && recording->format == RECORDING_CAPTURE && recording->command &&
			!recording->all_processes;
	}
	return whole;
}
