/* Symbolizing: groups locations by object, asks each object once for its distinct offsets, and fans the answers out. */
#include <stdatomic.h>

#include "base/containers/map.h"
#include "base/containers/sort.h"
#include "base/pages.h"
#include "base/threads/parallel.h"
#include "resolve/capture.h"
#include "symbols/demangle.h"

#define NAMING_TASK "Naming addresses"

enum {
	PREFETCH_DISTANCE = 16,
	RESULTS_PER_TASK = 4096,
};

struct symv_batch {
	struct symv_store *store;
	uint64_t flags;
	struct arena arena;
	struct blob *memory; /* of the results */
	struct symv_result *results;
	size_t count;
};

/* The locations in one object. */
struct group {
	const struct symv_object *object;
	struct keyed *members; /* each an offset, or later the index of its naming, and the index of its location */
	size_t count;
	struct arena arena;
};

struct job {
	struct symv_batch *batch;
	const struct symv_location *locations;
	ARRAY(struct group) groups;
	size_t grouped;
	atomic_size_t done;
};

struct symv_error *symv_batch_create(struct symv_store *store, const struct symv_batch_opts *given,
				     struct symv_batch **ret)
{
	struct symv_batch_opts opts;
	TRY(options_copy(given, "symv_batch_opts", sizeof(opts), &opts));
	TRY(options_check_flags("symv_batch_opts", opts.flags,
				SYMV_BATCH_NO_DEMANGLE | SYMV_BATCH_NO_INLINES | SYMV_BATCH_NO_LINES));
	struct symv_batch *batch = malloc(sizeof(*batch));
	if (!batch)
		return error_no_memory();
	*batch = (struct symv_batch){ .store = store, .flags = opts.flags };
	*ret = batch;
	return NULL;
}

static void clear_results(struct symv_batch *batch)
{
	arena_release(&batch->arena);
	blob_unref(take_ptr(batch->memory));
	batch->count = 0;
}

void symv_batch_destroy(struct symv_batch *batch)
{
	if (batch)
		clear_results(batch);
	free(batch);
}

/* Results are read in the caller's order, in which their frames, and the names in those, lie anywhere in memory. */
static void prefetch_after(const struct symv_batch *batch, size_t index)
{
	const struct symv_result *far = &batch->results[MIN(index + PREFETCH_DISTANCE, batch->count - 1)];
	for (size_t i = 0; i < far->frame_count; i++)
		__builtin_prefetch(&far->frames[i].line);
	__builtin_prefetch(far->frames);
	const struct symv_result *near = &batch->results[MIN(index + PREFETCH_DISTANCE / 4, batch->count - 1)];
	for (size_t i = 0; i < near->frame_count; i++) {
		__builtin_prefetch(near->frames[i].function);
		__builtin_prefetch(near->frames[i].file);
	}
}

const struct symv_result *symv_batch_result(const struct symv_batch *batch, size_t index)
{
	if (index >= batch->count)
		return NULL;
	prefetch_after(batch, index);
	return &batch->results[index];
}

static uint64_t step_back(const struct symv_location *location)
{
	return location->flags & SYMV_QUERY_RETURN_ADDRESS ? 1 : 0;
}

/* What is known of a location before any name. */
static struct symv_result describe(const struct symv_location *location)
{
	struct symv_result result = { .address = location->address, .reason = location->reason };
	if (!location->object) {
		result.reason = result.reason ? result.reason : SYMV_REASON_NO_OBJECT;
		return result;
	}
	const struct object_info *info = location->object->info;
	result.object = location->object->label;
	result.build_id = info->build_id.size ? info->build_id.data : NULL;
	result.build_id_size = info->build_id.size;
	file_offset offset = { location->offset };
	bool has_offset =
		info->kind != OBJECT_PERF_MAP && info->kind != OBJECT_JITDUMP && info->missed != SYMV_REASON_RESTRICTED;
	if (info->kind == OBJECT_GIVEN_ELF)
		has_offset = segments_offset_of(info->segments, info->segment_count, (elf_vaddr){ location->offset },
						&offset);
	result.offset = has_offset ? offset.value : 0;
	result.flags = (has_offset ? SYMV_RESULT_HAS_OFFSET : 0U) |
		       (object_is_kernel_code(info->kind) ? SYMV_RESULT_KERNEL : 0U);
	if (!location->address && (info->kind == OBJECT_ELF || info->kind == OBJECT_VDSO))
		result.flags |= SYMV_RESULT_NO_ADDRESS;
	return result;
}

/* What results have beside a naming, once its names are demangled. */
struct linkage {
	const struct symv_frame *frames;
	const struct symv_twins *twins;
};

static struct symv_result result_of(const struct symv_location *location, const struct naming *naming,
				    const struct linkage *linkage)
{
	struct symv_result result = describe(location);
	if (naming->frame_count == 0) {
		if (naming->symbol_size && location_evidence(location) != SYMV_EVIDENCE_NONE) {
			result.flags |= SYMV_RESULT_NAMELESS_FUNCTION;
			result.symbol_offset = naming->symbol_offset + step_back(location);
			result.symbol_size = naming->symbol_size;
		}
		result.reason = naming->reason ? naming->reason : SYMV_REASON_NO_SYMBOL;
		return result;
	}
	result.evidence = location_evidence(location);
	if (result.evidence == SYMV_EVIDENCE_NONE) {
		result.reason = SYMV_REASON_UNVERIFIED;
		return result;
	}
	result.symbol = naming->symbol;
	result.symbol_offset = naming->symbol ? naming->symbol_offset + step_back(location) : 0;
	result.symbol_size = naming->symbol_size;
	result.symbol_file = naming->symbol_file;
	result.frames = naming->frames;
	result.frame_count = naming->frame_count;
	result.aliases = naming->aliases;
	result.alias_count = naming->alias_count;
	result.linkage_frames = linkage->frames;
	result.twins = linkage->twins;
	return result;
}

/* Each name is demangled once, however many frames point at it. */
struct demangler {
	struct map readable_of_name;
	struct buffer text;
	struct arena *arena;
};

static void demangler_release(struct demangler *demangler)
{
	map_release(&demangler->readable_of_name);
	buffer_release(&demangler->text);
}

/* False without memory. */
static bool make_readable(struct demangler *demangler, const char **name)
{
	if (!*name || !looks_mangled(*name))
		return true;
	uint64_t known = map_get(&demangler->readable_of_name, (uintptr_t)*name);
	if (known != MAP_ABSENT) {
		*name = (const char *)(uintptr_t)known;
		return true;
	}
	const char *mangled = *name;
	demangler->text.size = 0;
	if (demangle(mangled, &demangler->text))
		*name = arena_string(demangler->arena, buffer_span(&demangler->text));
	return *name && !demangler->text.failed &&
	       map_put(&demangler->readable_of_name, (uintptr_t)mangled, (uintptr_t)*name);
}

static bool demangle_naming(struct demangler *demangler, struct naming *naming)
{
	struct symv_frame *frames = NULL;
	for (size_t i = 0; i < naming->frame_count; i++) {
		if (!naming->frames[i].function || !looks_mangled(naming->frames[i].function))
			continue;
		/* The namer's own frames can be shared with other batches. */
		if (!frames)
			naming->frames = frames =
				arena_copy(demangler->arena, naming->frames, naming->frame_count * sizeof(*frames));
		if (!frames || !make_readable(demangler, &frames[i].function))
			return false;
	}
	if (naming->alias_count == 0)
		return true;
	const char **aliases = arena_copy(demangler->arena, naming->aliases, naming->alias_count * sizeof(*aliases));
	naming->aliases = aliases;
	for (size_t i = 0; aliases && i < naming->alias_count; i++)
		if (!make_readable(demangler, &aliases[i]))
			return false;
	return aliases != NULL;
}

/* NULL without memory. */
static const struct symv_twins *spell_twins(struct demangler *demangler, const char *const *names, bool demangling)
{
	struct symv_twins twins = { .linkage_names = names };
	while (names[twins.count])
		twins.count++;
	const char **readable = arena_copy(demangler->arena, names, twins.count * sizeof(*names));
	for (size_t i = 0; readable && demangling && i < twins.count; i++)
		if (!make_readable(demangler, &readable[i]))
			return NULL;
	twins.names = readable;
	return readable ? arena_copy(demangler->arena, &twins, sizeof(twins)) : NULL;
}

static struct symv_error *complete_namings(struct naming *namings, size_t count, bool demangling, struct arena *arena,
					   struct linkage *ret)
{
	scoped(demangler_release) struct demangler demangler = { .arena = arena };
	for (struct naming *naming = namings; naming < namings + count; naming++) {
		if (naming->frame_count == 0 && naming->symbol) {
			naming->frames =
				arena_copy(arena, &(struct symv_frame){ naming->symbol }, sizeof(struct symv_frame));
			naming->frame_count = 1;
			if (!naming->frames)
				return error_no_memory();
		}
		struct linkage *linkage = &ret[naming - namings];
		*linkage = (struct linkage){ .frames = naming->frames };
		if (naming->twins) {
			bool repeats = naming > namings && naming[-1].twins == naming->twins;
			linkage->twins =
				repeats ? linkage[-1].twins : spell_twins(&demangler, naming->twins, demangling);
			if (!linkage->twins)
				return error_no_memory();
		}
		if (demangling && !demangle_naming(&demangler, naming))
			return error_no_memory();
	}
	return NULL;
}

struct fan_out {
	const struct job *job;
	const struct group *group;
	const struct naming *namings;
	const struct linkage *linkages;
};

static struct symv_error *fill_results(void *context, size_t task, __attribute__((unused)) unsigned int thread)
{
	const struct fan_out *fan_out = context;
	const struct group *group = fan_out->group;
	const struct symv_location *locations = fan_out->job->locations;
	struct symv_result *results = fan_out->job->batch->results;
	for (size_t i = task * RESULTS_PER_TASK; i < MIN((task + 1) * RESULTS_PER_TASK, group->count); i++) {
		/* Members are in address order, so their locations and results lie anywhere. */
		size_t ahead = (size_t)group->members[MIN(i + PREFETCH_DISTANCE, group->count - 1)].value;
		__builtin_prefetch(&locations[ahead]);
		for (size_t line = 0; line < sizeof(*results); line += PREFETCH_STEP)
			__builtin_prefetch((const uint8_t *)&results[ahead] + line, 1);
		struct keyed member = group->members[i];
		results[member.value] = result_of(&locations[member.value], &fan_out->namings[member.key],
						  &fan_out->linkages[member.key]);
	}
	return NULL;
}

static struct symv_error *name_group(void *context, size_t index, unsigned int worker)
{
	(void)worker;
	struct job *job = context;
	struct symv_batch *batch = job->batch;
	struct group *group = &job->groups.items[index];
	auto_free object_offset *offsets = pages_allocate(group->count, sizeof(*offsets));
	if (!offsets || !sort_keyed(group->members, group->count))
		return error_no_memory();
	size_t distinct = 0;
	for (size_t i = 0; i < group->count; i++) {
		if (i == 0 || group->members[i].key != offsets[distinct - 1].value)
			offsets[distinct++].value = group->members[i].key;
		group->members[i].key = distinct - 1;
	}

	auto_free struct naming *namings = pages_allocate(distinct, sizeof(*namings));
	auto_free struct linkage *linkages = pages_allocate(distinct, sizeof(*linkages));
	if (!namings || !linkages)
		return error_no_memory();
	memset(namings, 0, distinct * sizeof(*namings));
	const struct naming_request request = {
		.lines = !(batch->flags & SYMV_BATCH_NO_LINES),
		.inlines = !(batch->flags & SYMV_BATCH_NO_INLINES),
		/* Objects run side by side, each with its share of the threads, rounded up. */
		.threads = (unsigned int)(((uint64_t)batch->store->threads * group->count + job->grouped - 1) /
					  job->grouped),
		.arena = &group->arena,
	};
	TRY(object_name(group->object, offsets, distinct, &request, namings));
	TRY(complete_namings(namings, distinct, !(batch->flags & SYMV_BATCH_NO_DEMANGLE), &group->arena, linkages));
	TRY(parallel_for(request.threads, (group->count + RESULTS_PER_TASK - 1) / RESULTS_PER_TASK, fill_results,
			 &(struct fan_out){ job, group, namings, linkages }));
	notice_progress(&batch->store->notices, NAMING_TASK, atomic_fetch_add(&job->done, group->count) + group->count,
			job->grouped);
	return NULL;
}

/* Neighbours are mostly in one object, so the last group is tried first. NULL without memory. */
static struct group *group_for(struct job *job, struct map *group_of_object, struct group *last,
			       const struct symv_object *object)
{
	if (last && last->object == object)
		return last;
	uint64_t index = map_get(group_of_object, (uintptr_t)object);
	if (index == MAP_ABSENT) {
		index = job->groups.count;
		if (!array_append(&job->groups, (struct group){ object }) ||
		    !map_put(group_of_object, (uintptr_t)object, index))
			return NULL;
	}
	return &job->groups.items[index];
}

static bool needs_name(const struct symv_location *location)
{
	return location->object && location->reason == SYMV_REASON_NONE;
}

static int larger_first(const void *a, const void *b)
{
	return COMPARE(((const struct group *)b)->count, ((const struct group *)a)->count);
}

/* Also answers the locations that cannot have a name. */
static struct symv_error *form_groups(struct job *job, size_t count, struct keyed *members)
{
	scoped(map_release) struct map group_of_object = { 0 };
	struct group *group = NULL;
	for (size_t i = 0; i < count; i++) {
		if (!needs_name(&job->locations[i])) {
			job->batch->results[i] = describe(&job->locations[i]);
			continue;
		}
		group = group_for(job, &group_of_object, group, job->locations[i].object);
		if (!group)
			return error_no_memory();
		group->count++;
	}
	for (size_t i = 0; i < job->groups.count; i++) {
		job->groups.items[i].members = members + job->grouped;
		job->grouped += job->groups.items[i].count;
		job->groups.items[i].count = 0;
	}
	for (size_t i = 0; i < count; i++) {
		const struct symv_location *location = &job->locations[i];
		if (needs_name(location)) {
			group = group_for(job, &group_of_object, group, location->object);
			group->members[group->count++] = (struct keyed){ location->offset - step_back(location), i };
		}
	}
	array_sort(job->groups.items, job->groups.count, sizeof(*job->groups.items), larger_first);
	return NULL;
}

struct symv_error *symv_symbolize(struct symv_batch *batch, const struct symv_location *locations, size_t count)
{
	clear_results(batch);
	if (count == 0)
		return NULL;
	auto_free struct keyed *members = pages_allocate(count, sizeof(*members));
	if (!members || count > SIZE_MAX / sizeof(*batch->results))
		return error_no_memory();
	uint8_t *memory;
	TRY(blob_allocate(count * sizeof(*batch->results), &memory, &batch->memory));
	batch->results = (struct symv_result *)memory;

	struct job job = { .batch = batch, .locations = locations };
	struct symv_error *err = form_groups(&job, count, members);
	if (!err && job.grouped)
		notice_progress(&batch->store->notices, NAMING_TASK, 0, job.grouped);
	if (!err)
		err = parallel_for(batch->store->threads, job.groups.count, name_group, &job);
	for (size_t i = 0; i < job.groups.count; i++)
		arena_adopt(&batch->arena, &job.groups.items[i].arena);
	free(job.groups.items);
	batch->count = err ? 0 : count;
	return err;
}
