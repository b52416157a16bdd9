#include "log/user/user.h"

#include "base/io/text.h"
#include "log/dialects/scan.h"
#include "perf/record.h"

enum {
	SMALLEST_PAGE = 4096,
	LARGEST_PAGE = 65536,
	X86_BREAKPOINT = 0xcc,
};

struct symv_location log_locate(const struct log_sources *sources, const struct log_context *context,
				const struct log_frame *frame)
{
	struct symv_query query = {
		.address = frame->address,
		.pid = sources->lookup.pid ?: frame->pid ?: context->pid,
		.flags = log_frame_flags(frame),
	};
	struct symv_location location;
	symv_locate(sources->capture, &query, 1, &location);
	/* The log's pid can be that of a thread, or of another namespace. */
	if (location.reason == SYMV_REASON_NO_PROCESS && !sources->lookup.pid) {
		query.pid = PID_ANY;
		symv_locate(sources->capture, &query, 1, &location);
	}
	return location;
}

/* A log has the name of a link, such as libc.so.6, and a capture that of its target, such as libc-2.28.so. */
static struct span without_version(struct span name)
{
	for (size_t i = 1; i < name.size; i++) {
		bool before_digit = i + 1 < name.size && is_decimal_digit(name.data[i + 1]);
		if (name.data[i] == '.' || name.data[i] == ' ' || (name.data[i] == '-' && before_digit))
			return span_head(name, i);
	}
	return name;
}

bool log_names_object(const struct log_frame *frame, const struct symv_object *object)
{
	struct span name = file_name_of(frame->object);
	if (span_equal(without_version(name), without_version(file_name_of(span_of_string(object->label)))))
		return true;
	/* glibc prints argv[0], and the kernel names a process after the link that it was started by. */
	const struct symv_capture *capture = object->capture;
	struct span comm = span_head(name, PERF_COMM_SIZE - 1);
	return object->info->kind == OBJECT_ELF &&
	       timeline_command_maps(capture->timeline, comm, frame->address, (object_id)(object - capture->objects));
}

/* The kernel's line gives a mapping's place and size. Of the file's code segments, only one must have that size. */
static bool address_of_fault(const struct elf *elf, const struct log_frame *frame, elf_vaddr *ret)
{
	if (frame->offset)
		return segments_address_of(elf->code_segments, elf->code_segment_count, (file_offset){ frame->offset },
					   ret);
	uint64_t inside = frame->address - frame->mapping_start;
	for (uint64_t page = SMALLEST_PAGE; inside < frame->size && page <= LARGEST_PAGE; page *= 4) {
		size_t fitting = 0;
		for (size_t i = 0; i < elf->segment_count; i++) {
			const struct elf_segment *segment = &elf->segments[i];
			uint64_t start = segment->address / page * page;
			uint64_t size = (segment->address + segment->memory_size - start + page - 1) / page * page;
			if (segment->type == PT_LOAD && segment->flags & PF_X && size == frame->size) {
				ret->value = start + inside;
				fitting++;
			}
		}
		if (fitting)
			return fitting == 1;
	}
	return false;
}

/* Where the frame's offset counts from. */
static uint64_t base_of(const struct elf *elf, const struct log_frame *frame)
{
	for (size_t i = 0; frame->from_lowest_page && i < elf->segment_count; i++)
		if (elf->segments[i].type == PT_LOAD)
			return elf->segments[i].address / SMALLEST_PAGE * SMALLEST_PAGE;
	return 0;
}

/* The kernel prints the code around a program's fault too. Only a debugger's breakpoints change it. */
static bool has_other_code(const struct elf *elf, const struct log_frame *frame, elf_vaddr address)
{
	struct log_code code;
	if (!log_line_code(frame->next_line, &code) || code.word_size != 1)
		return false;
	const struct elf_section *section = elf_section_at(elf, address);
	struct span own = elf_section_raw(elf, section);
	for (size_t i = 0; section && i < code.size; i++) {
		uint64_t at = address.value - section->address - code.pc + i;
		if (at < own.size && code.bytes[i] != own.data[at] && code.bytes[i] != X86_BREAKPOINT)
			return true;
	}
	return false;
}

static struct symv_error *answer_from_file(struct log_sources *sources, struct log_file *file,
					   const struct log_frame *frame, struct log_answer *answer)
{
	if (frame->symbol.size)
		return log_answer_by_name(sources, &file->lookup, frame, (struct span){ 0 }, answer);
	elf_vaddr address = { base_of(file->elf, frame) + frame->offset };
	if (frame->kind == LOG_FRAME_FAULT && !address_of_fault(file->elf, frame, &address)) {
		log_warn(sources, "%s has no code segment that fits the log's mapping; it may be another build",
			 file->elf->name);
		return NULL;
	}
	if (frame->kind == LOG_FRAME_FAULT && has_other_code(file->elf, frame, address)) {
		log_warn(sources, "the log's Code: line differs from %s, which seems to be of another build; %s",
			 file->elf->name, log_mismatch_outcome(sources));
		if (!sources->force)
			return NULL;
	}
	struct symv_query query = { .address = address.value, .flags = log_frame_flags(frame) };
	struct symv_location location;
	symv_locate(file->capture, &query, 1, &location);
	return log_add_user_place(sources, frame, location, answer);
}

struct symbol_search {
	uint64_t position;
	bool found;
};

static struct symv_error *note_position(void *context, const struct name_match *match)
{
	struct symbol_search *search = context;
	search->found |= match->position == search->position;
	return NULL;
}

/* Whether the capture has at the frame's address what the log says was there, and not another process's code. */
static struct symv_error *confirms(const struct symv_location *location, const struct log_frame *frame,
				   struct span build_id, bool *ret)
{
	const struct object_info *info = location->object && !location->reason ? location->object->info : NULL;
	*ret = false;
	if (!info || info->kind == OBJECT_GIVEN_ELF)
		return NULL;
	if (frame->symbol.size) {
		struct symbol_search search = { location->offset - frame->offset };
		TRY(object_find(location->object, frame->symbol, note_position, &search));
		*ret = search.found;
		return NULL;
	}
	if (build_id.size ? !span_equal(build_id, info->build_id)
			  : info->kind == OBJECT_ELF && !log_names_object(frame, location->object))
		return NULL;
	elf_vaddr address;
	/* A program that is not relocated has its own addresses, wherever the offset counts from. */
	*ret = frame->kind == LOG_FRAME_FAULT || info->segment_count == 0 ||
	       (segments_address_of(info->segments, info->segment_count, (file_offset){ location->offset }, &address) &&
		(address.value == frame->offset || (frame->from_lowest_page && address.value == frame->address)));
	return NULL;
}

/* A frame's offset is an address in its file, and a capture knows the file offset for that. */
static bool locate_by_build_id(const struct log_sources *sources, const struct log_frame *frame, struct span build_id,
			       struct symv_location *ret)
{
	const struct symv_capture *capture = sources->capture;
	for (size_t i = 1; build_id.size && i < capture->object_count; i++) {
		file_offset offset;
		const struct object_info *info = capture->objects[i].info;
		if (info->kind != OBJECT_ELF || info->missed || !span_equal(build_id, info->build_id))
			continue;
		/* Only a program that is not relocated starts above zero, and then its own address is in the log. */
		if ((frame->from_lowest_page &&
		     segments_offset_of(info->segments, info->segment_count, (elf_vaddr){ frame->address }, &offset)) ||
		    segments_offset_of(info->segments, info->segment_count, (elf_vaddr){ frame->offset }, &offset)) {
			auto_error struct symv_error *err =
				symv_locate_build_id(sources->capture, build_id.data, build_id.size, offset.value,
						     log_frame_flags(frame), ret);
			return !err;
		}
	}
	return false;
}

struct symv_error *log_user_frame(struct log_user *user, const struct log_context *context,
				  const struct log_frame *frame, struct log_answer *answer)
{
	struct log_sources *sources = user->sources;
	struct log_build_id id = log_build_id_parse(frame->build_id);
	struct span build_id = span_of(id.bytes, id.size);
	struct symv_location location;
	if (frame->kind == LOG_FRAME_BUILD_ID) {
		if (id.size == 0)
			return NULL;
		TRY(symv_locate_build_id(sources->capture, id.bytes, id.size, frame->offset, log_frame_flags(frame),
					 &location));
		return log_add_user_place(sources, frame, location, answer);
	}
	location = log_locate(sources, context, frame);
	bool confirmed;
	TRY(confirms(&location, frame, build_id, &confirmed));
	if (confirmed || locate_by_build_id(sources, frame, build_id, &location))
		return log_add_user_place(sources, frame, location, answer);

	struct log_file *file = NULL;
	TRY(log_find_file(user, frame, answer, &file));
	return file ? answer_from_file(sources, file, frame, answer) : NULL;
}
