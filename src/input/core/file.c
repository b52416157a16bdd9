#include "input/core/file.h"

#include "base/containers/search.h"
#include "elf/notes.h"

enum {
	NOTE_ALIGNMENT = 4,
	/* In struct elf_prstatus. */
	STATUS_SIGNAL_OFFSET = 12,
	STATUS_TID_OFFSET = 32,
	STATUS_REGISTERS_OFFSET = 112,
	X86_REGISTER_COUNT = 27,
	ARM64_REGISTER_COUNT = 34,
	/* In struct elf_prpsinfo. */
	INFO_PID_OFFSET = 24,
	INFO_COMM_OFFSET = 40,
	INFO_COMM_SIZE = 16,
	INFO_ARGUMENTS_SIZE = 80,
	FILE_ENTRY_SIZE = 3 * sizeof(uint64_t),
};

void core_file_release(struct core_file *core)
{
	elf_unref(core->elf);
	free(core->regions.items);
	free(core->files.items);
	free(core->threads.items);
}

static struct symv_error *read_thread(struct core_file *core, struct cursor c)
{
	size_t register_count = core->elf->machine == EM_X86_64 ? X86_REGISTER_COUNT : ARM64_REGISTER_COUNT;
	struct core_thread thread;
	cursor_seek(&c, STATUS_SIGNAL_OFFSET);
	thread.signal = cursor_u16(&c);
	cursor_seek(&c, STATUS_TID_OFFSET);
	thread.tid = cursor_u32(&c);
	cursor_seek(&c, STATUS_REGISTERS_OFFSET);
	thread.registers = cursor_take(&c, register_count * sizeof(uint64_t));
	if (cursor_failed(&c))
		core->damage = "a thread's registers are damaged";
	return cursor_failed(&c) || array_append(&core->threads, thread) ? NULL : error_no_memory();
}

static struct span take_text(struct cursor *c, size_t size)
{
	struct span text = cursor_take(c, size);
	return text.size ? span_head(text, strnlen((const char *)text.data, text.size)) : text;
}

static void read_process(struct core_file *core, struct cursor c)
{
	cursor_seek(&c, INFO_PID_OFFSET);
	core->pid = cursor_u32(&c);
	cursor_seek(&c, INFO_COMM_OFFSET);
	core->comm = take_text(&c, INFO_COMM_SIZE);
	core->arguments = take_text(&c, INFO_ARGUMENTS_SIZE);
}

static struct symv_error *read_mapped_files(struct core_file *core, struct cursor paths)
{
	uint64_t count = cursor_u64(&paths);
	uint64_t page_size = cursor_u64(&paths);
	struct cursor entries = cursor_split(&paths, MIN(count, UINT32_MAX) * FILE_ENTRY_SIZE);
	for (uint64_t i = 0; i < count; i++) {
		struct core_mapped_file file = { .start = cursor_u64(&entries), .path = cursor_string(&paths) };
		uint64_t end = cursor_u64(&entries);
		if (__builtin_mul_overflow(cursor_u64(&entries), page_size, &file.offset.value) ||
		    cursor_failed(&paths) || end <= file.start) {
			core->damage = "its list of mapped files is damaged";
			return NULL;
		}
		file.size = end - file.start;
		if (!array_append(&core->files, file))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *read_note(struct core_file *core, const struct elf_note *note)
{
	if (span_is(note->owner, "VMCOREINFO"))
		return error_new(SYMV_ERROR_INVALID,
				 "%s: a dump of a kernel, not of a process; give its dmesg to `symvault log`",
				 core->elf->name);
	if (!span_is(note->owner, "CORE"))
		return NULL;
	struct cursor c = cursor_over(note->data);
	if (note->type == NT_PRSTATUS)
		return read_thread(core, c);
	if (note->type == NT_FILE && !core->files.count)
		return read_mapped_files(core, c);
	if (note->type == NT_PRPSINFO)
		read_process(core, c);
	else if (note->type == NT_AUXV)
		core->auxiliary_vector = note->data;
	else if (note->type == NT_SIGINFO && core->threads.count == 1)
		core->signal_info = note->data;
	return NULL;
}

static struct symv_error *read_notes(struct core_file *core, struct span notes, bool is_cut)
{
	struct cursor c = cursor_over(notes);
	struct elf_note note;
	while (cursor_remaining(&c) && notes_next(&c, NOTE_ALIGNMENT, &note))
		TRY(read_note(core, &note));
	if (cursor_failed(&c) && !is_cut)
		core->damage = "its notes are damaged";
	return NULL;
}

static int compare_regions(const void *a, const void *b)
{
	return COMPARE(((const struct core_region *)a)->start, ((const struct core_region *)b)->start);
}

static int compare_files(const void *a, const void *b)
{
	return COMPARE(((const struct core_mapped_file *)a)->start, ((const struct core_mapped_file *)b)->start);
}

static struct symv_error *read_segments(struct core_file *core)
{
	struct span file = core->elf->bytes;
	/* Notes that overlap cannot make this read more than the file's size. */
	size_t note_budget = file.size;
	for (size_t i = 0; i < core->elf->segment_count; i++) {
		const struct elf_segment *segment = &core->elf->segments[i];
		uint64_t end;
		if (__builtin_add_overflow(segment->offset, segment->file_size, &end) ||
		    segment->memory_size > UINT64_MAX - segment->address) {
			core->damage = "its program headers are damaged";
			continue;
		}
		core->whole_size = MAX(core->whole_size, segment->file_size ? end : 0);
		struct span bytes = span_after(span_head(file, end), segment->offset);
		if (segment->type == PT_NOTE && bytes.size <= note_budget) {
			note_budget -= bytes.size;
			TRY(read_notes(core, bytes, end > file.size));
		}
		const struct core_region region = {
			.start = segment->address,
			.size = segment->memory_size,
			.bytes = span_head(bytes, segment->memory_size),
			.is_executable = segment->flags & PF_X,
		};
		if (segment->type == PT_LOAD && region.size && !array_append(&core->regions, region))
			return error_no_memory();
	}
	/* kernel.core_sort_vma puts the small ones first. */
	array_sort(core->regions.items, core->regions.count, sizeof(*core->regions.items), compare_regions);
	array_sort(core->files.items, core->files.count, sizeof(*core->files.items), compare_files);
	return NULL;
}

struct symv_error *core_file_parse(struct blob *blob, const char *name, struct core_file *ret)
{
	TRY(elf_create_lenient(blob, name, &ret->elf));
	const struct elf *elf = ret->elf;
	if (!elf->is_64 || elf->big_endian || (elf->machine != EM_X86_64 && elf->machine != EM_AARCH64))
		return error_new(SYMV_ERROR_INVALID, "%s: only cores of x86-64 and arm64 processes are read; use gdb",
				 name);
	if (!elf->segment_count)
		ret->damage = "it is cut or damaged within its program headers";
	TRY(read_segments(ret));
	if (!ret->threads.count && !ret->damage && ret->whole_size <= elf->bytes.size)
		ret->damage = "it lists no thread";
	if (!ret->pid && ret->threads.count)
		ret->pid = ret->threads.items[0].tid;
	return NULL;
}

const struct core_region *core_region_at(const struct core_file *core, uint64_t address)
{
	const struct core_region *regions = core->regions.items;
	size_t after = partition_point(i, 0, core->regions.count, regions[i].start <= address);
	return after && address - regions[after - 1].start < regions[after - 1].size ? &regions[after - 1] : NULL;
}

struct span core_bytes_at(const struct core_file *core, uint64_t address)
{
	const struct core_region *region = core_region_at(core, address);
	return region ? span_after(region->bytes, address - region->start) : span_of(NULL, 0);
}

size_t core_read(const struct core_file *core, uint64_t address, void *ret, size_t size)
{
	size_t done = 0;
	for (struct span part; (part = span_head(core_bytes_at(core, address + done), size - done)).size;) {
		memcpy((uint8_t *)ret + done, part.data, part.size);
		done += part.size;
	}
	return done;
}

uint64_t core_auxiliary_value(const struct core_file *core, uint64_t type)
{
	for (struct cursor c = cursor_over(core->auxiliary_vector); cursor_remaining(&c) && !cursor_failed(&c);) {
		uint64_t found = cursor_u64(&c);
		uint64_t value = cursor_u64(&c);
		if (found == type)
			return value;
	}
	return 0;
}
