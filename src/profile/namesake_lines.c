#include "profile/namesake_lines.h"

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

static uint64_t key_of(struct names_seen *seen, const struct symv_result *result, const char *function)
{
	uint64_t hash = map_get(&seen->keys, (uintptr_t)function);
	if (hash == MAP_ABSENT) {
		hash = hash_bytes(span_of_string(function)) >> 1;
		seen->failed |= !map_put(&seen->keys, (uintptr_t)function, hash);
	}
	return hash_pair(hash, (uintptr_t)result->object);
}

static void note(struct names_seen *seen, struct map *values, uint64_t key, uint64_t value)
{
	uint64_t known = map_get(values, key);
	if (known == value || known == SEVERAL)
		return;
	seen->any_shared |= known != MAP_ABSENT;
	seen->failed |= !map_put(values, key, known == MAP_ABSENT ? MIN(value, SEVERAL - 1) : SEVERAL);
}

static void note_location(struct names_seen *seen, const struct symv_result *result)
{
	for (size_t i = 0; i < result->frame_count; i++) {
		const struct symv_frame *frame = &result->frames[i];
		if (!frame->function_line)
			continue;
		uint64_t key = key_of(seen, result, frame->function);
		note(seen, &seen->lines, key, frame->function_line);
		if (i + 1 == result->frame_count && result->symbol && !strstr(result->symbol, ".cold"))
			note(seen, &seen->starts, key, result->offset - result->symbol_offset);
	}
}

static bool has_shared_name(struct names_seen *seen, const struct symv_result *result)
{
	for (size_t i = 0; i < result->frame_count; i++) {
		uint64_t key = key_of(seen, result, result->frames[i].function);
		if (map_get(&seen->lines, key) == SEVERAL || map_get(&seen->starts, key) == SEVERAL)
			return true;
	}
	return false;
}

struct symv_error *find_namesakes(const struct profile_location *locations, size_t count, location_numbers *ret)
{
	scoped(names_seen_release) struct names_seen seen = { 0 };
	for (size_t i = 0; i < count; i++)
		note_location(&seen, locations[i].result);
	for (uint32_t i = 0; seen.any_shared && i < count; i++)
		if (locations[i].kind != FRAME_PYTHON && has_shared_name(&seen, locations[i].result))
			seen.failed |= !array_append(ret, i);
	return seen.failed ? error_no_memory() : NULL;
}
