#include "profile/code_places.h"

#include "resolve/object_files.h"
#include "stack/interpreter.h"

struct object_tables {
	const struct symv_object *object;
	struct object_files files;
	struct unwind_tables *tables; /* NULL if the file is missing */
};

void code_places_release(struct code_places *places)
{
	for (size_t i = 0; i < places->opened.count; i++) {
		unwind_tables_destroy(places->opened.items[i]->tables);
		object_files_release(&places->opened.items[i]->files);
		free(places->opened.items[i]);
	}
	free(places->opened.items);
	map_release(&places->by_object);
	symv_error_destroy(places->failure);
}

/* A failure here shows again when the object is named. */
static struct elf *find_debug_file(void *context)
{
	struct object_tables *opened = context;
	symv_error_destroy(object_find_debug_file(opened->object, &opened->files));
	return opened->files.debug.elf ? elf_ref(opened->files.debug.elf) : NULL;
}

static struct symv_error *find_tables(struct code_places *places, const struct symv_object *object,
				      struct unwind_tables **ret)
{
	uint64_t known = map_get(&places->by_object, (uintptr_t)object);
	if (known != MAP_ABSENT) {
		*ret = places->opened.items[known]->tables;
		return NULL;
	}
	struct object_tables *opened = calloc(1, sizeof(*opened));
	if (!opened || !array_append(&places->opened, opened)) {
		free(opened);
		return error_no_memory();
	}
	if (!map_put(&places->by_object, (uintptr_t)object, places->opened.count - 1))
		return error_no_memory();
	opened->object = object;
	TRY(object_find_code_file(object, true, &opened->files));
	if (opened->files.code.elf)
		TRY(unwind_tables_create_for_elf(opened->files.code.elf, find_debug_file, opened, &opened->tables));
	*ret = opened->tables;
	return NULL;
}

static struct unwind_tables *tables_of(struct code_places *places, const struct symv_object *object)
{
	hold_lock(&places->lock);
	struct unwind_tables *tables = NULL;
	if (!places->failure)
		places->failure = find_tables(places, object, &tables);
	return tables;
}

static struct code_place find_place(struct process_view *view, uint64_t address)
{
	struct code_places *places = container_of(view, struct sampled_process, view)->places;
	struct located located = capture_locate_frame(places->capture, (uint32_t)view->identity, view->time_ns,
						      frame_at(FRAME_USER, address, false));
	const struct symv_object *object = located.location.object;
	enum object_kind kind = object ? object->info->kind : OBJECT_UNDESCRIBED;
	struct code_place place = { .offset = { located.location.offset }, .until_ns = located.until_ns };
	if (!located.mapping) {
		place.kind = CODE_UNMAPPED;
	} else if (kind == OBJECT_PERF_MAP || kind == OBJECT_JITDUMP || located.mapping->range.object == OBJECT_NONE) {
		place.kind = CODE_ANONYMOUS;
	} else {
		if (located.location.reason == SYMV_REASON_NONE && (kind == OBJECT_ELF || kind == OBJECT_VDSO))
			place.tables = tables_of(places, object);
		/* The kernel builds its vDSO with frame pointers. */
		place.kind = place.tables ? CODE_IN_FILE : kind == OBJECT_VDSO ? CODE_ANONYMOUS : CODE_MISSING_FILE;
	}
	return place;
}

static size_t read_dumped(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	const struct input *input = container_of(view, struct sampled_process, view)->places->capture->input;
	return input->ops->read_memory ? input->ops->read_memory(input, address, ret, size) : 0;
}

static bool read_memory(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	return read_dumped(view, address, ret, size) == size;
}

static size_t read_code(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	struct code_place place = find_place(view, address);
	if (place.kind != CODE_IN_FILE)
		return place.kind == CODE_ANONYMOUS ? read_dumped(view, address, ret, size) : 0;
	struct span code = span_head(unwind_tables_bytes(place.tables, place.offset), size);
	if (code.size)
		memcpy(ret, code.data, code.size);
	return code.size;
}

/* A thread that runs interpreted code has the interpreter among its native frames. */
static bool find_interpreter(struct process_view *view, const struct sample *sample, struct interpreted_thread *ret)
{
	for (uint32_t i = sample_kernel_depth(sample); i < sample->depth; i++) {
		uint64_t address = sample->frames[i].value - frame_is_return(sample->frames[i]);
		struct code_place place = find_place(view, address);
		if (place.kind != CODE_IN_FILE ||
		    !unwind_tables_interpreter(place.tables, place.offset, address, &ret->interpreter))
			continue;
		ret->memory = view;
		ret->state = ret->interpreter.ops->find_thread(&ret->interpreter, view, sample->head.tid, 0);
		return true;
	}
	return false;
}

struct sampled_process code_places_process(struct code_places *places, const struct sample_head *head)
{
	bool has_memory = places->capture->input->ops->read_memory;
	struct process_view view = {
		.find_code = find_place,
		.identity = head->pid,
		.time_ns = head->time_ns,
		.read_memory = has_memory ? read_memory : NULL,
		.find_interpreter = has_memory ? find_interpreter : NULL,
		.read_code = read_code,
		.address_space = (uint64_t)head->pid + 1,
	};
	return (struct sampled_process){ view, places };
}
