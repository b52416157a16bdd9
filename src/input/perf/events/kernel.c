/* The kernel's text and modules, which perf lists once, when it starts. */
#include "base/containers/sort.h"
#include "input/perf/events/events.h"
#include "kernel/format/aliases.h"

static struct symv_error *emit_object(const struct perf_source *source, const struct object_info *info,
				      struct event_mapping mapping)
{
	mapping.object = event_new_object_id(source->sink);
	TRY(event_emit_object(source->sink, mapping.object, info));
	return event_emit(source->sink, &(struct event){ .kind = EVENT_KERNEL_MAP, .mapping = mapping });
}

/* "[kernel.kallsyms]_text", whose offset is that symbol's address. Old files start the map itself at zero. */
static struct symv_error *emit_core(const struct perf_source *source, const struct perf_mmap *map)
{
	struct recording *recording = &source->input->recording;
	struct span anchor = span_after(map->path, strlen(PERF_KERNEL_NAME));
	struct object_info info = { .kind = OBJECT_KERNEL, .build_id = map->build_id };
	if (!info.build_id.size)
		info.build_id = source->build_ids->kernel;
	recording->kernel_build_id = info.build_id;
	info.anchor = span_is(anchor, "_text") ? "_text" : span_is(anchor, "_stext") ? "_stext" : NULL;
	if (!info.anchor)
		return NULL;
	if (map->offset == 0) {
		info.missed = SYMV_REASON_RESTRICTED;
		info.missed_detail = "kernel.kptr_restrict hid the kernel's address from perf; give that boot's "
				     "kallsyms, read as root, with --kallsyms";
		return emit_object(source, &info, (struct event_mapping){ .size = UINT64_MAX });
	}
	uint64_t end = map->size > UINT64_MAX - map->start ? UINT64_MAX : map->start + map->size;
	info.base = map->offset;
	info.size = end > info.base ? end - info.base : 0;
	recording->has_kernel_maps = true;
	recording->kernel_text_address = span_is(anchor, "_text") ? info.base : 0;
	struct event_mapping mapping = {
		.start = info.base,
		.size = info.size ?: UINT64_MAX - info.base,
		.flags = MAPPING_PERMANENT,
		.evidence = SYMV_EVIDENCE_CAPTURED,
	};
	return emit_object(source, &info, mapping);
}

/* perf sees no module come or go, so each holds only as a snapshot. */
static struct symv_error *emit_module(const struct perf_source *source, const struct perf_mmap *map, bool trust_id)
{
	struct perf_module_name name;
	if (!perf_module_name_of(map->path, &name))
		return NULL;
	struct object_info info = {
		.kind = OBJECT_MODULE,
		.name = name.text + 1,
		.build_id = trust_id && map->build_id.size
				    ? map->build_id
				    : perf_build_id_of(source->build_ids, span_of_string(name.text)),
		.base = map->start,
		.size = MIN(map->size, UINT64_MAX - map->start),
	};
	name.text[strlen(name.text) - 1] = 0;
	return emit_object(
		source, &info,
		(struct event_mapping){ .start = info.base, .size = info.size, .evidence = SYMV_EVIDENCE_SNAPSHOT });
}

/* Some versions of perf give every module the first one's build ID. */
static bool repeats_build_id(const struct perf_mmap *a, const struct perf_mmap *b)
{
	return a->build_id.size && span_equal(a->build_id, b->build_id) && !span_equal(a->path, b->path);
}

struct symv_error *perf_emit_kernel(const struct perf_source *source)
{
	const struct perf_change *changes = source->scan->changes.items;
	auto_array ARRAY(struct keyed) modules = { 0 };
	bool trust_ids = true;
	for (size_t i = 0; i < source->scan->changes.count; i++) {
		const struct perf_mmap *map = &changes[i].record.mmap;
		if (!perf_change_is_mapping(&changes[i], true))
			continue;
		if (span_starts_with(map->path, PERF_KERNEL_NAME)) {
			TRY(emit_core(source, map));
		} else if (is_entry_trampoline_alias(map->path)) {
			TRY(kernel_emit_alias(source->sink, map->start, map->size, map->offset));
		} else if (map->start) {
			if (modules.count)
				trust_ids &= !repeats_build_id(
					map, &changes[modules.items[modules.count - 1].value].record.mmap);
			if (!array_append(&modules, (struct keyed){ map->start, i }))
				return error_no_memory();
		}
	}
	/* A module's size counts regions that lie elsewhere, so each must yield to the next one up. */
	if (!sort_keyed(modules.items, modules.count))
		return error_no_memory();
	for (size_t i = 0; i < modules.count; i++)
		TRY(emit_module(source, &changes[modules.items[i].value].record.mmap, trust_ids));
	return NULL;
}
