#include "profile/shrunk.h"

void shrunk_names_release(struct shrunk_names *names)
{
	for (size_t i = 0; i < names->tables.count; i++)
		blob_unref(names->tables.items[i]);
	free(names->tables.items);
	free(names->places.items);
	map_release(&names->readable_of_name);
	arena_release(&names->arena);
}

struct symv_error *shrunk_names_add(struct shrunk_names *names, const struct symv_capture *capture,
				    struct place_range *ret)
{
	*ret = (struct place_range){ .first = names->places.count };
	if (!array_reserve(&names->tables, names->tables.count + 1))
		return error_no_memory();
	struct blob *table = NULL;
	for (size_t i = 1; !table && i < capture->object_count; i++) {
		auto_error struct symv_error *err =
			content_load(&capture->objects[i].contents[CONTENT_NAMES], CONTENT_NAMES, &table);
		if (err && symv_error_code(err) != SYMV_ERROR_CORRUPT)
			return take_ptr(err);
	}
	bool is_damaged = true;
	if (table) {
		names->tables.items[names->tables.count++] = table;
		TRY(names_decode(blob_bytes(table), &names->arena, &names->places, &is_damaged));
	}
	if (is_damaged)
		input_note_damage(capture->input, "the capture's table of names is cut or damaged");
	ret->count = names->places.count - ret->first;
	return NULL;
}

static struct symv_error *make_readable(struct shrunk_names *names, const char **name)
{
	uint64_t known = *name ? map_get(&names->readable_of_name, (uintptr_t)*name) : 0;
	if (known == MAP_ABSENT) {
		auto_free char *readable = NULL;
		TRY(symv_demangle(*name, &readable));
		known = (uintptr_t)arena_string(&names->arena, span_of_string(readable));
		if (!known || !map_put(&names->readable_of_name, (uintptr_t)*name, known))
			return error_no_memory();
	}
	*name = (const char *)(uintptr_t)known; /* NOLINT(performance-no-int-to-ptr) */
	return NULL;
}

static struct symv_error *make_all_readable(struct shrunk_names *names, const char *const **list, size_t count)
{
	const char **copy = count ? arena_copy(&names->arena, *list, count * sizeof(*copy)) : NULL;
	if (count && !copy)
		return error_no_memory();
	for (size_t i = 0; i < count; i++)
		TRY(make_readable(names, &copy[i]));
	*list = copy;
	return NULL;
}

static struct symv_error *demangle_result(struct shrunk_names *names, struct symv_result *result)
{
	struct symv_frame *frames = arena_copy(&names->arena, result->frames, result->frame_count * sizeof(*frames));
	struct symv_twins *twins = result->twins ? arena_copy(&names->arena, result->twins, sizeof(*twins)) : NULL;
	if (!frames || (result->twins && !twins))
		return error_no_memory();
	for (size_t i = 0; i < result->frame_count; i++)
		TRY(make_readable(names, &frames[i].function));
	result->frames = frames;
	result->twins = twins;
	TRY(make_all_readable(names, &result->aliases, result->alias_count));
	return twins ? make_all_readable(names, &twins->names, twins->count) : NULL;
}

static struct symv_error *cut_frames(struct arena *arena, uint64_t flags, struct symv_result *result)
{
	size_t count = flags & SYMV_BATCH_NO_INLINES ? 1 : result->frame_count;
	struct symv_frame *frames = arena_copy(arena, result->frames, count * sizeof(*frames));
	if (!frames)
		return error_no_memory();
	frames[count - 1].function = result->frames[result->frame_count - 1].function;
	frames[count - 1].function_line = result->frames[result->frame_count - 1].function_line;
	for (size_t i = 0; flags & SYMV_BATCH_NO_LINES && i < count; i++)
		frames[i] =
			(struct symv_frame){ .function = frames[i].function, .function_line = frames[i].function_line };
	result->frames = result->linkage_frames = frames;
	result->frame_count = count;
	return NULL;
}

struct symv_error *shrunk_names_get(struct shrunk_names *names, size_t number, uint64_t batch_flags,
				    struct profile_location *ret)
{
	const struct profile_location *stored = &names->places.items[number];
	*ret = (struct profile_location){ .result = stored->result,
					  .place = ret->place,
					  .mapping = PROFILE_NO_MAPPING,
					  .kind = stored->kind,
					  .is_return = stored->is_return,
					  .is_in_perf_map = stored->is_in_perf_map };
	if (!stored->result->frame_count || stored->kind == FRAME_PYTHON)
		return NULL;
	struct symv_result *result = arena_copy(&names->arena, stored->result, sizeof(*result));
	if (!result)
		return error_no_memory();
	ret->result = result;
	if (batch_flags & (SYMV_BATCH_NO_INLINES | SYMV_BATCH_NO_LINES))
		TRY(cut_frames(&names->arena, batch_flags, result));
	return batch_flags & SYMV_BATCH_NO_DEMANGLE ? NULL : demangle_result(names, result);
}
