#include "profile/namesake_lines.h"

#include "base/containers/array.h"
#include "base/containers/map.h"

/* In place of a name's one line, or its one start. */
#define SEVERAL (MAP_ABSENT - 1)

/* By a hash of the object and the name. A collision costs only time. */
struct names_seen {
	struct map keys; /* by the name's address */
	struct map lines;
	struct map starts;
	bool any_shared;
	bool failed;
};

static void names_seen_release(struct names_seen *seen)
{
	map_release(&seen->keys);
	map_release(&seen->lines);
	map_release(&seen->starts);
}

static uint64_t key_of(struct names_seen *seen, const struct symv_location *location, const char *function)
{
	uint64_t hash = map_get(&seen->keys, (uintptr_t)function);
	if (hash == MAP_ABSENT) {
		hash = hash_bytes(span_of_string(function)) >> 1;
		seen->failed |= !map_put(&seen->keys, (uintptr_t)function, hash);
	}
	return hash_pair(hash, (uintptr_t)location->object);
}

static void note(struct names_seen *seen, struct map *values, uint64_t key, uint64_t value)
{
	uint64_t known = map_get(values, key);
	if (known == value || known == SEVERAL)
		return;
	seen->any_shared |= known != MAP_ABSENT;
	seen->failed |= !map_put(values, key, known == MAP_ABSENT ? MIN(value, SEVERAL - 1) : SEVERAL);
}

static void note_location(struct names_seen *seen, const struct symv_location *location,
			  const struct symv_result *result)
{
	for (size_t i = 0; i < result->frame_count; i++) {
		const struct symv_frame *frame = &result->frames[i];
		if (!frame->function_line)
			continue;
		uint64_t key = key_of(seen, location, frame->function);
		note(seen, &seen->lines, key, frame->function_line);
		if (i + 1 == result->frame_count && result->symbol && !strstr(result->symbol, ".cold"))
			note(seen, &seen->starts, key, result->offset - result->symbol_offset);
	}
}

static bool has_shared_name(struct names_seen *seen, const struct symv_location *location,
			    const struct symv_result *result)
{
	for (size_t i = 0; i < result->frame_count; i++) {
		uint64_t key = key_of(seen, location, result->frames[i].function);
		if (map_get(&seen->lines, key) == SEVERAL || map_get(&seen->starts, key) == SEVERAL)
			return true;
	}
	return false;
}

struct symv_error *give_lines_to_namesakes(struct symv_batch *batch, const struct symv_location *wanted,
					   struct profile_location *locations, size_t count)
{
	scoped(names_seen_release) struct names_seen seen = { 0 };
	for (size_t i = 0; i < count; i++)
		note_location(&seen, &wanted[i], locations[i].result);
	auto_array ARRAY(struct symv_location) again = { 0 };
	auto_array ARRAY(size_t) places = { 0 };
	for (size_t i = 0; seen.any_shared && i < count; i++)
		if (has_shared_name(&seen, &wanted[i], locations[i].result))
			seen.failed |= !array_append(&again, wanted[i]) || !array_append(&places, i);
	if (seen.failed)
		return error_no_memory();
	TRY(symv_symbolize(batch, again.items, again.count));
	for (size_t i = 0; i < places.count; i++)
		locations[places.items[i]].result = symv_batch_result(batch, i);
	return NULL;
}
