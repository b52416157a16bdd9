#include "tools/inspection.h"

#include "capture/reader.h"

static struct symv_error *add_text(struct survey *survey, bool is_damage, const char *text)
{
	const char *copy = arena_string(&survey->arena, span_of_string(text));
	bool added = copy && (is_damage ? array_append(&survey->damage, copy) : array_append(&survey->notes, copy));
	return added ? NULL : error_no_memory();
}

/* NULL without memory. */
static struct surveyed_object *object_for(struct survey *survey, object_id id)
{
	uint64_t index = map_get(&survey->object_indexes, id);
	if (index == MAP_ABSENT) {
		index = survey->objects.count;
		if (!array_append(&survey->objects, (struct surveyed_object){ .id = id }) ||
		    !map_put(&survey->object_indexes, id, index))
			return NULL;
	}
	return &survey->objects.items[index];
}

static bool add_description(struct survey *survey, object_id id, const struct object_info *given)
{
	struct surveyed_object *object = object_for(survey, id);
	if (!object)
		return false;
	struct arena *arena = &survey->arena;
	object->info = (struct object_info){
		.kind = given->kind,
		.name = given->name,
		.build_id = span_of(arena_string(arena, given->build_id), given->build_id.size),
		.size = given->size,
		.same_contents_as = given->same_contents_as,
		.missed = given->missed,
		.missed_detail = given->missed_detail,
	};
	object->has_contents |= given->same_contents_as != OBJECT_NONE;
	return object->info.build_id.data && arena_own_string(arena, &object->info.name) &&
	       arena_own_string(arena, &object->info.missed_detail);
}

static bool add_content(struct survey *survey, object_id id)
{
	struct surveyed_object *object = object_for(survey, id);
	if (!object)
		return false;
	object->has_contents = true;
	object->stored_size = 0;
	for (int kind = 0; survey->input->recording.format == RECORDING_CAPTURE && kind < CONTENT_KIND_COUNT; kind++)
		object->stored_size += capture_input_content_size(survey->input, id, (enum content_kind)kind);
	return true;
}

static struct symv_error *accept_event(struct event_sink *sink, const struct event *event)
{
	struct survey *survey = container_of(sink, struct survey, events);
	bool kept = event->pid == 0 || map_put(&survey->processes, event->pid, 0);
	switch (event->kind) {
	case EVENT_MAP:
	case EVENT_JIT_MAP:
	case EVENT_KERNEL_MAP:
		survey->mapping_count += event->kind == EVENT_MAP;
		survey->kernel_mapping_count += event->kind == EVENT_KERNEL_MAP;
		kept &= event->mapping.object == OBJECT_NONE || object_for(survey, event->mapping.object);
		break;
	case EVENT_OBJECT:
		kept &= add_description(survey, event->object.id, event->object.info);
		break;
	case EVENT_CONTENT:
		kept &= add_content(survey, event->content.bytes.object);
		break;
	case EVENT_GAP:
		/* Init code goes unread at nearly every load of a module. */
		if (event->gap.scope != GAP_UNPLACED || !event->gap.weakens_only)
			kept &= array_append(&survey->gaps, *event);
		break;
	case EVENT_NOTE:
		TRY(add_text(survey, false, event->note));
		break;
	default:
		break;
	}
	return kept ? NULL : error_no_memory();
}

static struct symv_error *accept_sample(struct sample_sink *sink, const struct sample *sample)
{
	struct survey *survey = container_of(sink, struct survey, samples);
	survey->sample_counts[sample->head.type]++;
	survey->truncated_stacks += (sample->head.flags & SAMPLE_TRUNCATED) != 0;
	return NULL;
}

static struct symv_error *verify_capture(struct survey *survey)
{
	const struct archive *archive = capture_input_archive(survey->input);
	const char *already_said = survey->input->recording.damage;
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	size_t count = archive_member_count(archive);
	for (size_t i = 0; i < count; i++) {
		struct span bytes;
		auto_error struct symv_error *err = archive_read(archive, archive_member(archive, i), &scratch, &bytes);
		if (err && symv_error_code(err) != SYMV_ERROR_CORRUPT)
			return take_ptr(err);
		if (err && !(already_said && strcmp(already_said, symv_error_message(err)) == 0))
			TRY(add_text(survey, true, symv_error_message(err)));
		notice_progress(survey->input->notices, "checking", i + 1, count);
	}
	if (survey->damage.count || !archive_has_end(archive) || archive_digest_holds(archive))
		return NULL;
	input_note_damage(survey->input, "the capture's bytes do not have the digest that its end marker gives");
	return add_text(survey, true, survey->input->recording.damage);
}

struct symv_error *survey_take(const char *path, bool verify, struct notices *notices, struct survey *ret)
{
	ret->events.accept = accept_event;
	ret->samples.accept = accept_sample;
	TRY(input_open(path, BLOB_MAP, notices, &ret->input));
	struct input *input = ret->input;
	TRY(input->ops->read_events(input, &ret->events));
	ret->sample_counts = arena_array(&ret->arena, input->recording.sample_type_count + 1, sizeof(uint64_t));
	if (!ret->sample_counts)
		return error_no_memory();
	TRY(input->ops->read_samples(input, &ret->samples));
	if (input->recording.damage)
		TRY(add_text(ret, true, input->recording.damage));
	return verify && input->recording.format == RECORDING_CAPTURE ? verify_capture(ret) : NULL;
}

void survey_release(struct survey *survey)
{
	input_destroy(survey->input);
	free(survey->objects.items);
	free(survey->gaps.items);
	free(survey->notes.items);
	free(survey->damage.items);
	map_release(&survey->processes);
	map_release(&survey->object_indexes);
	arena_release(&survey->arena);
}

bool surveyed_object_is_missed(const struct surveyed_object *object)
{
	return object->info.missed || object->info.missed_detail || object->info.kind == OBJECT_UNDESCRIBED;
}

bool survey_has_problems(const struct survey *survey)
{
	for (size_t i = 0; i < survey->objects.count; i++) {
		if (surveyed_object_is_missed(&survey->objects.items[i]))
			return true;
	}
	return survey->damage.count || survey->gaps.count;
}
