#include "tools/inspection.h"

#include "capture/reader.h"

static struct symv_error *add_text(struct inspection *inspection, bool is_damage, const char *text)
{
	const char *copy = arena_string(&inspection->arena, span_of_string(text));
	bool added =
		copy && (is_damage ? array_append(&inspection->damage, copy) : array_append(&inspection->notes, copy));
	return added ? NULL : error_no_memory();
}

/* NULL without memory. */
static struct inspected_object *object_for(struct inspection *inspection, object_id id)
{
	uint64_t index = map_get(&inspection->object_indexes, id);
	if (index == MAP_ABSENT) {
		index = inspection->objects.count;
		if (!array_append(&inspection->objects, (struct inspected_object){ .id = id }) ||
		    !map_put(&inspection->object_indexes, id, index))
			return NULL;
	}
	return &inspection->objects.items[index];
}

static bool add_description(struct inspection *inspection, object_id id, const struct object_info *given)
{
	struct inspected_object *object = object_for(inspection, id);
	if (!object)
		return false;
	struct arena *arena = &inspection->arena;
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

static bool add_content(struct inspection *inspection, object_id id)
{
	struct inspected_object *object = object_for(inspection, id);
	if (!object)
		return false;
	object->has_contents = true;
	object->stored_size = 0;
	for (int kind = 0; inspection->input->recording.format == RECORDING_CAPTURE && kind < CONTENT_KIND_COUNT;
	     kind++)
		object->stored_size += capture_input_content_size(inspection->input, id, (enum content_kind)kind);
	return true;
}

static struct symv_error *accept_event(struct event_sink *sink, const struct event *event)
{
	struct inspection *inspection = container_of(sink, struct inspection, events);
	bool kept = event->pid == 0 || map_put(&inspection->processes, event->pid, 0);
	switch (event->kind) {
	case EVENT_MAP:
	case EVENT_JIT_MAP:
	case EVENT_KERNEL_MAP:
		inspection->mapping_count += event->kind == EVENT_MAP;
		inspection->kernel_mapping_count += event->kind == EVENT_KERNEL_MAP;
		kept &= event->mapping.object == OBJECT_NONE || object_for(inspection, event->mapping.object);
		break;
	case EVENT_OBJECT:
		kept &= add_description(inspection, event->object.id, event->object.info);
		break;
	case EVENT_CONTENT:
		kept &= add_content(inspection, event->content.bytes.object);
		break;
	case EVENT_GAP:
		/* Init code goes unread at nearly every load of a module. */
		if (event->gap.scope != GAP_UNPLACED || !event->gap.weakens_only)
			kept &= array_append(&inspection->gaps, *event);
		break;
	case EVENT_NOTE:
		TRY(add_text(inspection, false, event->note));
		break;
	default:
		break;
	}
	return kept ? NULL : error_no_memory();
}

static struct symv_error *accept_sample(struct sample_sink *sink, const struct sample *sample)
{
	struct inspection *inspection = container_of(sink, struct inspection, samples);
	inspection->sample_counts[sample->head.type] += !sample_is_unsampled(sample);
	inspection->truncated_stacks += (sample->head.flags & SAMPLE_TRUNCATED) != 0;
	return NULL;
}

static struct symv_error *verify_capture(struct inspection *inspection)
{
	const struct archive *archive = capture_input_archive(inspection->input);
	const char *already_said = inspection->input->recording.damage;
	scoped(archive_scratch_release) struct archive_scratch scratch = { 0 };
	size_t count = archive_member_count(archive);
	for (size_t i = 0; i < count; i++) {
		struct span bytes;
		auto_error struct symv_error *err = archive_read(archive, archive_member(archive, i), &scratch, &bytes);
		if (err && symv_error_code(err) != SYMV_ERROR_CORRUPT)
			return take_ptr(err);
		if (err && !(already_said && strcmp(already_said, symv_error_message(err)) == 0))
			TRY(add_text(inspection, true, symv_error_message(err)));
		notice_progress(inspection->input->notices, "Checking", i + 1, count);
	}
	if (inspection->damage.count || !archive_has_end(archive) || archive_digest_holds(archive))
		return NULL;
	input_note_damage(inspection->input, "the capture's bytes do not have the digest that its end marker gives");
	return add_text(inspection, true, inspection->input->recording.damage);
}

struct symv_error *inspect_recording(const char *path, bool verify, struct notices *notices, struct inspection *ret)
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

void inspection_release(struct inspection *inspection)
{
	input_destroy(inspection->input);
	free(inspection->objects.items);
	free(inspection->gaps.items);
	free(inspection->notes.items);
	free(inspection->damage.items);
	map_release(&inspection->processes);
	map_release(&inspection->object_indexes);
	arena_release(&inspection->arena);
}

bool inspected_object_is_missed(const struct inspected_object *object)
{
	/* What merely stands for changed code is no file that the recording could have got. */
	bool is_missed = object->info.missed && object->info.missed != SYMV_REASON_CODE_CHANGED;
	return is_missed || object->info.missed_detail || object->info.kind == OBJECT_UNDESCRIBED;
}

bool inspection_has_problems(const struct inspection *inspection)
{
	for (size_t i = 0; i < inspection->objects.count; i++) {
		if (inspected_object_is_missed(&inspection->objects.items[i]))
			return true;
	}
	return inspection->damage.count || inspection->gaps.count;
}
