/* Naming a place in a program's file, and weighing whether that file is the one that ran. */
#include "log/user/function_names.h"
#include "log/user/user.h"
#include "resolve/object_files.h"

enum {
	SMALLEST_PAGE = 4096
};

static struct symv_error *find_code(struct log_sources *sources, const struct symv_object *object, struct elf **ret)
{
	if (object->info->kind != OBJECT_ELF && object->info->kind != OBJECT_VDSO &&
	    object->info->kind != OBJECT_GIVEN_ELF)
		return NULL;
	if (object != object->capture->given) {
		auto_object_files struct object_files files = { 0 };
		TRY(object_find_code_file(object, false, &files));
		*ret = elf_ref(files.code.elf);
		return NULL;
	}
	struct elf *given = object->capture->given_file.elf;
	auto_found_file struct found_file found = { 0 };
	if (given->debug_only && given->build_id.size)
		TRY(store_find_code_file(sources->store->files,
					 &(struct file_search){ .build_id = given->build_id, .matches_only = true },
					 &found));
	*ret = elf_ref(found.file.elf ?: given);
	return NULL;
}

/* Gives NULL if the object's bytes are not at hand. */
static struct symv_error *code_at(struct log_sources *sources, const struct symv_location *location,
				  const struct elf **ret, elf_vaddr *ret_address)
{
	const struct symv_object *object = location->object;
	uint64_t number = map_get(&sources->code_numbers, (uintptr_t)object);
	if (number == MAP_ABSENT) {
		number = sources->code_files.count;
		if (!array_append(&sources->code_files, NULL) ||
		    !map_put(&sources->code_numbers, (uintptr_t)object, number))
			return error_no_memory();
		TRY(find_code(sources, object, &sources->code_files.items[number]));
	}
	const struct elf *elf = sources->code_files.items[number];
	ret_address->value = location->offset;
	bool is_placed = elf && elf->type != ET_REL &&
			 (object->info->kind == OBJECT_GIVEN_ELF ||
			  segments_address_of(elf->code_segments, elf->code_segment_count,
					      (file_offset){ location->offset }, ret_address));
	*ret = is_placed ? elf : NULL;
	return NULL;
}

/* What follows no call is no return address. It is a signal's return, or the PC that a signal stopped. */
static struct symv_error *check_return(struct log_sources *sources, struct symv_location *location,
				       struct log_findings *findings)
{
	const struct elf *elf;
	elf_vaddr address;
	uint64_t target;
	TRY(code_at(sources, location, &elf, &address));
	if (!elf)
		return NULL;
	findings->pc_follows = log_is_signal_return(elf, address);
	if ((location->flags & SYMV_QUERY_RETURN_ADDRESS) && !findings->pc_follows)
		TRY(log_call_before(sources, elf, address, &findings->call, &target));
	if (findings->pc_follows || findings->call == LOG_CALL_NONE)
		location->flags &= ~(uint32_t)SYMV_QUERY_RETURN_ADDRESS;
	return NULL;
}

static struct symv_error *weigh(const struct log_frame *frame, const struct symv_location *location,
				const struct symv_result *result, struct log_findings *findings)
{
	enum identity identity;
	TRY(log_compare_function(frame->function, frame->function_offset, result, &identity));
	/* Files are loaded at whole pages. */
	bool is_shifted = frame->kind == LOG_FRAME_FILE && frame->symbol.size && frame->address &&
			  (frame->address - location->offset) % SMALLEST_PAGE != 0;
	findings->file = location->object->label;
	findings->fit =
		identity == IDENTITY_DIFFERENT || is_shifted ? LOG_FIT_REFUTES : log_fit_of_call(findings->call);
	return NULL;
}

struct symv_error *log_add_user_place(struct log_sources *sources, const struct log_frame *frame,
				      struct symv_location location, struct log_answer *answer)
{
	if (location.object && !location.reason)
		TRY(check_return(sources, &location, &answer->findings));
	const struct symv_result *result;
	TRY(log_symbolize(sources, &location, &result));
	if (frame->symbol.size)
		log_answer_add_frames(answer, result->frames, result->frame_count);
	else
		log_answer_add_result(answer, result);
	/* A capture or a build ID is better evidence than any of this. */
	if (location.object && location.object->info->kind == OBJECT_GIVEN_ELF && !frame->build_id.size)
		TRY(weigh(frame, &location, result, &answer->findings));
	return NULL;
}
