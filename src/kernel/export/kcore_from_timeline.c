/*
 * From a capture, or from a snapshot of the running kernel. Each owner's symbols and code were taken together, so the
 * three files agree however much the kernel changed.
 */
#include <elf.h>

#include "kernel/describe.h"
#include "kernel/export/kcore.h"
#include "kernel/format/kallsyms.h"
#include "kernel/live/files.h"
#include "kernel/watch/watcher.h"
#include "resolve/capture.h"

/* A module, a BPF function or a stub. */
struct occupant {
	const struct timeline_object *object;
	uint64_t until_ns;
};

struct gathering {
	struct kcore_copy *copy;
	const struct timeline *timeline;
	struct notices *notices;
	struct span listed_modules; /* /proc/modules, if it is at hand */
	const struct timeline_object *core;
	ARRAY(struct occupant) occupants;
	struct intern_table module_names;
	size_t displaced;
};

static void gathering_release(struct gathering *gathering)
{
	free(gathering->occupants.items);
	intern_release(&gathering->module_names);
}

static struct symv_error *note_extent(void *context, const struct timeline_extent *extent)
{
	struct gathering *gathering = context;
	if (extent->alias_target) {
		struct kcore_alias alias = { extent->range.start, extent->range.size, extent->alias_target };
		return array_append(&gathering->copy->plan.aliases, alias) ? NULL : error_no_memory();
	}
	const struct timeline_object *object = timeline_object(gathering->timeline, extent->range.object);
	if (object->info.kind == OBJECT_KERNEL)
		gathering->core = object;
	else if (content_present(&object->contents[CONTENT_TEXT]) && object->info.name && !object->info.missed &&
		 !array_append(&gathering->occupants, (struct occupant){ object, extent->until_ns }))
		return error_no_memory();
	return NULL;
}

/* A module of data alone is never mapped, but perf refuses a folder that lacks any module of its recording. */
static struct symv_error *note_modules_without_code(struct gathering *gathering)
{
	for (object_id id = 1; id <= timeline_object_count(gathering->timeline); id++) {
		const struct timeline_object *object = timeline_object(gathering->timeline, id);
		if (object->info.kind == OBJECT_MODULE && object->info.name && object->info.size == 0 &&
		    content_present(&object->contents[CONTENT_SYMBOLS]) &&
		    !array_append(&gathering->occupants, (struct occupant){ object, 0 }))
			return error_no_memory();
	}
	return NULL;
}

static int by_address(const void *left, const void *right)
{
	const struct occupant *a = left, *b = right;
	return COMPARE(a->object->info.base, b->object->info.base);
}

static int latest_first(const void *left, const void *right)
{
	const struct occupant *a = left, *b = right;
	return a->until_ns != b->until_ns ? COMPARE(b->until_ns, a->until_ns) : by_address(left, right);
}

/* A file has room for one occupant of an address. */
static void keep_last_occupants(struct gathering *gathering)
{
	struct occupant *items = gathering->occupants.items;
	array_sort(items, gathering->occupants.count, sizeof(*items), by_address);
	size_t kept = 0;
	for (size_t i = 0; i < gathering->occupants.count; i++) {
		struct occupant *last = kept ? &items[kept - 1] : NULL;
		if (!last || items[i].object->info.base - last->object->info.base >= last->object->info.size) {
			items[kept++] = items[i];
			continue;
		}
		gathering->displaced += items[i].object != last->object;
		if (items[i].until_ns > last->until_ns)
			*last = items[i];
	}
	gathering->occupants.count = kept;
	array_sort(items, kept, sizeof(*items), latest_first);
}

static struct symv_error *add_code(struct kcore_copy *copy, const struct timeline_object *object)
{
	auto_blob struct blob *text = NULL;
	TRY(content_load(&object->contents[CONTENT_TEXT], CONTENT_TEXT, &text));
	return kcore_copy_add_text(copy, text);
}

static struct symv_error *add_core(struct kcore_copy *copy, const struct timeline_object *core)
{
	auto_blob struct blob *lines = NULL;
	TRY(content_load(&core->contents[CONTENT_SYMBOLS], CONTENT_SYMBOLS, &lines));
	scoped(kernel_layout_release) struct kernel_layout layout = { 0 };
	TRY(kernel_layout_parse(lines, (struct span){ 0 }, &layout));
	copy->plan.identity.is_64 = layout.digits == 2 * sizeof(uint64_t);
	if (core->info.build_id.size)
		copy->plan.identity.build_id = core->info.build_id;
	kcore_copy_locate(copy, &layout.landmarks);
	buffer_append(&copy->kallsyms, blob_bytes(lines));
	return add_code(copy, core);
}

static struct symv_error *add_module(struct gathering *gathering, const struct timeline_object *module)
{
	const struct object_info *info = &module->info;
	size_t known = gathering->module_names.keys.count;
	uint32_t number = intern(&gathering->module_names, span_of_string(info->name));
	if (number == INTERN_NONE)
		return error_no_memory();
	if (number < known)
		return NULL;
	auto_blob struct blob *lines = NULL;
	TRY(content_load(&module->contents[CONTENT_SYMBOLS], CONTENT_SYMBOLS, &lines));
	if (!lines)
		return NULL;
	buffer_append(&gathering->copy->kallsyms, blob_bytes(lines));
	kcore_copy_list_module(gathering->copy, gathering->listed_modules, info->name, info->base, info->size);
	return add_code(gathering->copy, module);
}

static struct symv_error *add_generated(struct kcore_copy *copy, const struct timeline_object *code)
{
	struct kallsyms_line line = {
		.address = code->info.base,
		.type = 't',
		.digits = copy->plan.identity.is_64 ? 2 * sizeof(uint64_t) : 2 * sizeof(uint32_t),
		.name = span_of_string(code->info.name),
		.owner = span_of_string(code->info.owner ?: KALLSYMS_OWNER_BPF),
	};
	kallsyms_format(&copy->kallsyms, &line);
	copy->generated_count++;
	return add_code(copy, code);
}

static struct symv_error *gather(struct gathering *gathering, const char *name, uint64_t time_ns)
{
	TRY(timeline_visit_kernel(gathering->timeline, time_ns, note_extent, gathering));
	const struct timeline_object *core = gathering->core;
	if (core && core->info.missed == SYMV_REASON_RESTRICTED)
		return error_new(SYMV_ERROR_INVALID, "%s: %s", name, KERNEL_RESTRICTED_ADVICE);
	if (!core || !content_present(&core->contents[CONTENT_TEXT]) ||
	    !content_present(&core->contents[CONTENT_SYMBOLS]))
		return error_new(
			SYMV_ERROR_INVALID,
			"%s: it holds no kernel code; make the capture with record --kcore or snapshot --kcore", name);
	TRY(add_core(gathering->copy, core));
	keep_last_occupants(gathering);
	TRY(note_modules_without_code(gathering));
	for (size_t i = 0; i < gathering->occupants.count; i++) {
		if (gathering->occupants.items[i].object->info.kind == OBJECT_MODULE)
			TRY(add_module(gathering, gathering->occupants.items[i].object));
	}
	for (size_t i = 0; i < gathering->occupants.count; i++) {
		if (gathering->occupants.items[i].object->info.kind != OBJECT_MODULE)
			TRY(add_generated(gathering->copy, gathering->occupants.items[i].object));
	}
	if (gathering->displaced)
		notice_warn(
			gathering->notices,
			"%s: %zu modules or BPF functions are left out, since later ones took their addresses; --time "
			"gives the code of one moment",
			name, gathering->displaced);
	return NULL;
}

struct symv_error *kcore_copy_from_capture(struct kcore_copy *copy, const struct symv_capture *capture,
					   uint64_t time_ns)
{
	const struct recording *recording = capture->recording;
	if (time_ns && recording->end_ns && (time_ns < recording->start_ns || time_ns > recording->end_ns))
		return error_new(SYMV_ERROR_INVALID, "%s: --time is outside the capture; symvault info shows its span",
				 recording->name);
	copy->plan.identity = (struct kcore_identity){
		.big_endian = recording->elf_machine == EM_S390 || recording->elf_machine == EM_PPC,
		.machine = recording->elf_machine,
		.release = recording->kernel_release,
		.build_id = recording->kernel_build_id,
	};
	scoped(gathering_release) struct gathering gathering = { copy, capture->timeline, &capture->store->notices };
	return gather(&gathering, recording->name, recording->end_ns ? time_ns : TIME_ANY);
}

struct symv_error *kcore_copy_from_live(struct kcore_copy *copy, struct notices *notices)
{
	TRY(kcore_open(LIVE_KCORE_PATH, &copy->source));
	copy->plan.identity = copy->source->identity;
	TRY(timeline_create(&copy->snapshot));
	TRY(kernel_snapshot_emit(&(struct kernel_watch_options){ .copy_code = true },
				 timeline_next_source(copy->snapshot)));
	TRY(timeline_finish(copy->snapshot));
	struct timeline_remarks remarks = timeline_remarks(copy->snapshot);
	for (size_t i = 0; i < remarks.note_count; i++)
		notice_warn(notices, "%s", remarks.notes[i]);

	scoped(buffer_release) struct buffer modules = { 0 };
	TRY(live_read_modules(&modules));
	scoped(gathering_release) struct gathering gathering = { copy, copy->snapshot, notices, buffer_span(&modules) };
	return gather(&gathering, LIVE_KALLSYMS_PATH, TIME_ANY);
}
