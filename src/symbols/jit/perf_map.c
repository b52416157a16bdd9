#include "symbols/jit/perf_map.h"

#include "base/containers/intern.h"
#include "base/containers/sort.h"
#include "model/perf_map_line.h"

#define NO_ENTRY UINT64_MAX
#define SEVERAL_NAMES (UINT64_MAX - 1)

struct entry {
	uint64_t start;
	uint64_t size;
	uint32_t name;
};

struct perf_map {
	struct intern_table names;
	ARRAY(struct entry) entries;
	/* From each boundary up to the next: an entry's index, NO_ENTRY or SEVERAL_NAMES. */
	uint64_t *boundaries;
	uint64_t *owners;
	size_t boundary_count;
};

/* The entries of one name that cover the sweep's position. */
struct cover {
	size_t count;
	uint64_t furthest; /* the index of the one that ends last */
};

void perf_map_destroy(struct perf_map *map)
{
	if (!map)
		return;
	intern_release(&map->names);
	free(map->entries.items);
	free(map->boundaries);
	free(map->owners);
	free(map);
}

static bool read_entries(struct perf_map *map, struct span text)
{
	if (perf_map_may_be_cut(text.size))
		text = perf_map_whole_lines(text);
	for (struct perf_map_line line; perf_map_next_line(&text, &line);) {
		struct entry entry = { .start = line.start, .size = line.size, .name = intern(&map->names, line.name) };
		if (entry.name == INTERN_NONE || !array_append(&map->entries, entry))
			return false;
	}
	return true;
}

static uint64_t end_of(const struct entry *entry)
{
	return entry->start + entry->size;
}

/* An edge's value is twice its entry's index, plus one for an end. */
static void sweep(struct perf_map *map, const struct keyed *edges, struct cover *covers)
{
	const struct entry *entries = map->entries.items;
	size_t open_names = 0;
	uint32_t name_xor = 0; /* with one open name, that name */
	for (size_t i = 0; i < map->boundary_count; i++) {
		uint64_t index = edges[i].value / 2;
		bool starts = edges[i].value % 2 == 0;
		struct cover *cover = &covers[entries[index].name];
		if (starts && (!cover->count || end_of(&entries[index]) > end_of(&entries[cover->furthest])))
			cover->furthest = index;
		if (starts ? cover->count++ == 0 : --cover->count == 0) {
			open_names = starts ? open_names + 1 : open_names - 1;
			name_xor ^= entries[index].name;
		}
		map->boundaries[i] = edges[i].key;
		map->owners[i] = open_names == 1 ? covers[name_xor].furthest : open_names ? SEVERAL_NAMES : NO_ENTRY;
	}
}

static bool find_boundaries(struct perf_map *map)
{
	size_t count = 2 * map->entries.count;
	auto_free struct keyed *edges = calloc(count + 1, sizeof(*edges));
	auto_free struct cover *covers = calloc(map->names.keys.count + 1, sizeof(*covers));
	map->boundaries = calloc(count + 1, sizeof(*map->boundaries));
	map->owners = calloc(count + 1, sizeof(*map->owners));
	if (!edges || !covers || !map->boundaries || !map->owners)
		return false;
	for (size_t i = 0; i < count; i++) {
		const struct entry *entry = &map->entries.items[i / 2];
		edges[i] = (struct keyed){ i % 2 ? end_of(entry) : entry->start, i };
	}
	if (!sort_keyed(edges, count))
		return false;
	map->boundary_count = count;
	sweep(map, edges, covers);
	return true;
}

struct symv_error *perf_map_create(struct span text, struct perf_map **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (*ret && read_entries(*ret, text) && find_boundaries(*ret))
		return NULL;
	perf_map_destroy(take_ptr(*ret));
	return error_no_memory();
}

void perf_map_name(const struct perf_map *map, const object_offset *addresses, size_t count, struct naming *ret)
{
	for (size_t i = 0; i < count; i++) {
		size_t after = count_at_most(map->boundaries, map->boundary_count, addresses[i].value);
		uint64_t owner = after ? map->owners[after - 1] : NO_ENTRY;
		if (owner == SEVERAL_NAMES) {
			ret[i].reason = SYMV_REASON_AMBIGUOUS;
		} else if (owner != NO_ENTRY) {
			const struct entry *entry = &map->entries.items[owner];
			ret[i].symbol = intern_string(&map->names, entry->name);
			ret[i].symbol_offset = addresses[i].value - entry->start;
			ret[i].symbol_size = entry->size;
		}
	}
}
