/* Takes in events from each source, and keeps its own copy of them until they can be put in order. */
#include "timeline/internal.h"

/* Gives the number a place on first sight, since a mapping can come before its object. */
static bool renumber(struct timeline *timeline, object_id *id)
{
	if (*id == OBJECT_NONE)
		return true;
	uint64_t ours = map_get(&timeline->source_objects, *id);
	if (ours == MAP_ABSENT) {
		ours = timeline->objects.count;
		if (!array_append(&timeline->objects, (struct timeline_object){ 0 }) ||
		    !map_put(&timeline->source_objects, *id, ours))
			return false;
	}
	*id = (object_id)ours;
	return true;
}

static bool add_object(struct timeline *timeline, object_id id, struct object_info info)
{
	struct arena *arena = &timeline->arena;
	info.build_id.data = arena_copy(arena, info.build_id.data, info.build_id.size);
	info.segments = arena_copy(arena, info.segments, info.segment_count * sizeof(*info.segments));
	if (!info.build_id.data || !info.segments || !arena_own_string(arena, &info.name) ||
	    !arena_own_string(arena, &info.owner) || !arena_own_string(arena, &info.anchor) ||
	    !arena_own_string(arena, &info.missed_detail) || !renumber(timeline, &info.same_contents_as) ||
	    !renumber(timeline, &id))
		return false;
	if (id != OBJECT_NONE)
		timeline->objects.items[id].info = info;
	return true;
}

static bool add_content(struct timeline *timeline, enum content_kind kind, struct content content)
{
	object_id id = content.object;
	if (!renumber(timeline, &id))
		return false;
	if (id == OBJECT_NONE || (size_t)kind >= CONTENT_KIND_COUNT)
		return true;
	struct content *slot = &timeline->objects.items[id].contents[kind];
	blob_ref(content.blob);
	blob_unref(slot->blob);
	*slot = content;
	return true;
}

/* Makes the event independent of its source. */
static bool take_over(struct timeline *timeline, struct event *event)
{
	switch (event->kind) {
	case EVENT_THREAD:
	case EVENT_EXEC:
		return arena_own_string(&timeline->arena, &event->comm);
	case EVENT_CONTAINER:
		return arena_own_string(&timeline->arena, &event->container.cgroup);
	case EVENT_MAP:
	case EVENT_JIT_MAP:
	case EVENT_KERNEL_MAP:
		return renumber(timeline, &event->mapping.object);
	case EVENT_JIT_LINE:
		return renumber(timeline, &event->jit.object) && arena_own_string(&timeline->arena, &event->jit.name);
	default:
		return true;
	}
}

static bool collect(struct timeline *timeline, struct event event)
{
	switch (event.kind) {
	case EVENT_OBJECT:
		return add_object(timeline, event.object.id, *event.object.info);
	case EVENT_CONTENT:
		return add_content(timeline, event.content.kind, event.content.bytes);
	case EVENT_NOTE:
		return !event.note ||
		       (arena_own_string(&timeline->arena, &event.note) && array_append(&timeline->notes, event.note));
	default:
		return take_over(timeline, &event) && array_append(&timeline->pending, event);
	}
}

static struct symv_error *accept_event(struct event_sink *sink, const struct event *event)
{
	return collect(container_of(sink, struct timeline, sink), *event) ? NULL : error_no_memory();
}

struct symv_error *timeline_create(struct timeline **ret)
{
	auto_timeline struct timeline *timeline = calloc(1, sizeof(*timeline));
	if (!timeline || !array_append(&timeline->objects, (struct timeline_object){ 0 }))
		return error_no_memory();
	*ret = take_ptr(timeline);
	return NULL;
}

static void release_building_state(struct timeline *timeline)
{
	map_release(&timeline->source_objects);
	free(take_ptr(timeline->pending.items));
	free(take_ptr(timeline->jit_code.items));
}

static void release_gaps(struct gaps *gaps)
{
	free(gaps->losing.items);
	free(gaps->weakening.items);
	free(gaps->unplaced.items);
}

void timeline_destroy(struct timeline *timeline)
{
	if (!timeline)
		return;
	release_building_state(timeline);
	for (size_t i = 0; i < timeline->objects.count; i++)
		for (size_t kind = 0; kind < CONTENT_KIND_COUNT; kind++)
			blob_unref(timeline->objects.items[i].contents[kind].blob);
	for (size_t i = 0; i < timeline->spaces.count; i++)
		mapping_set_release(&timeline->spaces.items[i]->mappings);
	for (size_t i = 0; i < timeline->jit_histories.count; i++)
		jit_history_release(timeline->jit_histories.items[i]);
	for (size_t i = 0; i < CLOCK_KIND_COUNT; i++)
		free(timeline->clocks[i].items);
	free(timeline->objects.items);
	free(timeline->notes.items);
	free(timeline->spaces.items);
	free(timeline->jit_histories.items);
	intern_release(&timeline->jit_symbols);
	history_release(&timeline->space_of_pid);
	history_release(&timeline->comm_of_tid);
	history_release(&timeline->container_of_pid);
	mapping_set_release(&timeline->kernel);
	mapping_set_release(&timeline->aliases);
	release_gaps(&timeline->process_gaps);
	release_gaps(&timeline->kernel_gaps);
	arena_release(&timeline->arena);
	free(timeline);
}

struct event_sink *timeline_next_source(struct timeline *timeline)
{
	map_release(&timeline->source_objects);
	timeline->sink = (struct event_sink){ .accept = accept_event };
	return &timeline->sink;
}

struct symv_error *timeline_add_jit_code(struct timeline *timeline, uint64_t time_ns, const struct event_mapping *code)
{
	return array_append(&timeline->jit_code, (struct timeline_mapping){ *code, time_ns }) ? NULL
											      : error_no_memory();
}

static void share_contents(struct timeline *timeline)
{
	for (size_t i = 1; i < timeline->objects.count; i++) {
		struct timeline_object *object = &timeline->objects.items[i];
		const struct timeline_object *original = &timeline->objects.items[object->info.same_contents_as];
		for (size_t kind = 0; kind < CONTENT_KIND_COUNT; kind++) {
			if (!content_present(&object->contents[kind])) {
				object->contents[kind] = original->contents[kind];
				blob_ref(object->contents[kind].blob);
			}
		}
	}
}

struct symv_error *timeline_finish(struct timeline *timeline)
{
	share_contents(timeline);
	bool replayed = timeline_replay(timeline);
	release_building_state(timeline);
	return replayed ? NULL : error_no_memory();
}

size_t timeline_object_count(const struct timeline *timeline)
{
	return timeline->objects.count - 1;
}

const struct timeline_object *timeline_object(const struct timeline *timeline, object_id id)
{
	return &timeline->objects.items[id];
}

struct timeline_remarks timeline_remarks(const struct timeline *timeline)
{
	return (struct timeline_remarks){ timeline->notes.items, timeline->notes.count, timeline->lost_samples };
}
