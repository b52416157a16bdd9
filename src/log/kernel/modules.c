#include "log/kernel/modules.h"

#include "base/containers/search.h"
#include "base/containers/sort.h"
#include "identity/identity.h"

static const struct object_info *info_of(const struct log_modules *modules, const struct timeline_extent *life)
{
	return modules->capture->objects[life->range.object].info;
}

static struct symv_error *note_life(void *context, const struct timeline_extent *extent)
{
	struct log_modules *modules = context;
	const struct object_info *info = extent->range.object ? info_of(modules, extent) : NULL;
	if (!info || info->kind != OBJECT_MODULE || !info->name)
		return NULL;
	struct log_module_life life = { hash_bytes(span_of_string(info->name)), *extent };
	return array_append(&modules->lives, life) ? NULL : error_no_memory();
}

static int compare_lives(const void *left, const void *right)
{
	const struct log_module_life *a = left, *b = right;
	return COMPARE(a->name_hash, b->name_hash) ?: COMPARE(a->extent.from_ns, b->extent.from_ns);
}

struct symv_error *log_modules_list(const struct symv_capture *capture, struct log_modules *ret)
{
	ret->capture = capture;
	TRY(timeline_visit_kernel(capture->timeline, TIME_ANY, note_life, ret));
	array_sort(ret->lives.items, ret->lives.count, sizeof(*ret->lives.items), compare_lives);
	return NULL;
}

/* The timeline also knows of gaps, and of the recording's ends. */
static bool was_loaded(const struct symv_capture *capture, const struct timeline_extent *life, uint64_t time_ns)
{
	if (time_ns < life->from_ns || time_ns >= life->until_ns)
		return false;
	struct symv_location location;
	symv_locate(capture, &(struct symv_query){ .address = life->range.start, .time_ns = time_ns }, 1, &location);
	return !location.reason && location.object == &capture->objects[life->range.object];
}

struct log_module log_module_at(const struct log_modules *modules, struct span name, uint64_t time_ns)
{
	const struct symv_capture *capture = modules->capture;
	/* printk and perf read the same clock. */
	bool has_time = time_ns && capture->recording->end_ns &&
			timeline_convert_time(capture->timeline, CLOCK_KIND_PERF, time_ns, &time_ns);
	const struct log_module_life *lives = modules->lives.items;
	uint64_t hash = hash_bytes(name);
	struct log_module found = { LOG_MODULE_ABSENT };
	bool several = false;
	for (size_t at = partition_point(i, 0, modules->lives.count, lives[i].name_hash < hash);
	     at < modules->lives.count && lives[at].name_hash == hash; at++) {
		const struct timeline_extent *life = &lives[at].extent;
		const struct object_info *info = info_of(modules, life);
		if (!span_is(name, info->name))
			continue;
		/* Without its ID, a module that came and went cannot be told from its other builds. */
		if (has_time && info->build_id.size && was_loaded(capture, life, time_ns))
			return (struct log_module){ LOG_MODULE_LOADED, life->range.object };
		several |= found.object && found.object != life->range.object &&
			   !build_id_matches(info->build_id, capture->objects[found.object].info->build_id);
		found = (struct log_module){ has_time ? LOG_MODULE_UNWATCHED : LOG_MODULE_LOADED, life->range.object };
	}
	return several ? (struct log_module){ LOG_MODULE_AMBIGUOUS } : found;
}
