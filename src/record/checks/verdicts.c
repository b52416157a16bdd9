/* Puts what a reading found into the journal. */
#include "record/checks/jit_changes.h"
#include "record/checks/page_hashes.h"
#include "record/checks/watched.h"
#include "record/files/jit_files.h"

#define COPY_LIMIT 16384

static void send_range(struct checks *checks, const struct process *process, const struct code_range *range,
		       uint64_t time_ns)
{
	struct event event = { .kind = EVENT_MAP, .pid = process->pid, .tid = process->pid, .time_ns = time_ns };
	event.mapping = (struct event_mapping){
		.start = range->start,
		.size = range->end - range->start,
		.offset = { range->offset },
		.object = range->file ? range->file->id : OBJECT_NONE,
		.evidence = SYMV_EVIDENCE_CAPTURED,
	};
	first_error_keep(&checks->failure, range->file ? event_emit(checks->options.sink, &event) : error_no_memory());
}

static struct code_range part_of_file(const struct watched_page *page, struct address_range part)
{
	return (struct code_range){ .start = part.start,
				    .end = part.end,
				    .offset = page->offset + (part.start - page->address),
				    .file = page->file };
}

static struct address_range whole(const struct watched_page *page)
{
	return (struct address_range){ page->address, page->address + CODE_PAGE_SIZE };
}

static void withhold(struct checks *checks, const struct process *process, const struct watched_page *page,
		     struct address_range part, uint64_t time_ns)
{
	struct code_range range = part_of_file(page, part);
	range.file = file_table_successor(checks->options.files, page->file);
	send_range(checks, process, &range, time_ns);
}

/* Mapping a part of a file's code again, where it is already, is what mprotect does after a write. */
static bool is_suspect(const struct watched_page *page)
{
	return page->remapped_pages &&
	       (page->has_been_changed ||
		page->remapped_pages < page_hashes_at(page->file->hashes, page->offset).segment_pages);
}

void verdicts_send_unchecked(struct checks *checks, const struct process *process, const struct watched_page *page)
{
	if (page->file && page->is_sampled && !page->checked_ns && is_suspect(page))
		withhold(checks, process, page, whole(page), page->mapped_ns);
}

static void judge_file_page(struct checks *checks, const struct process *process, struct watched_page *page,
			    const struct read_page *read, const struct reading *reading)
{
	bool is_same = read->finding == PAGE_AS_BEFORE ||
		       (read->finding == PAGE_CHANGED && page->is_changed && read->hash == page->hash);
	if (!is_same) {
		for (size_t i = 0; i < read->changed.count; i++)
			withhold(checks, process, page, read->changed.items[i], page->checked_ns ?: page->mapped_ns);
		/* What has its file's bytes again gets its names back from now on. */
		struct code_range restored = part_of_file(page, whole(page));
		if (page->is_changed)
			send_range(checks, process, &restored, reading->ended_ns);
		for (size_t i = 0; page->is_changed && i < read->changed.count; i++)
			withhold(checks, process, page, read->changed.items[i], reading->ended_ns);
		page->is_changed = read->changed.count;
		page->has_been_changed |= page->is_changed;
		page->hash = read->finding == PAGE_CHANGED ? read->hash : 0;
	}
	/* After the restoring, so that a later verdict is not hidden by it. */
	page->checked_ns =
		read->finding == PAGE_HELD && !page->has_been_changed ? reading->started_ns : reading->ended_ns;
}

/* A forked process starts with its parent's code. */
static const uint8_t *inherited_copy(const struct checks *checks, const struct process *process, uint64_t address)
{
	const struct process *parent = process_table_find(checks->options.processes, process->parent_pid);
	const struct watched_code *code = parent && parent->started_ns < process->started_ns ? parent->code : NULL;
	uint64_t index = code ? map_get(&code->index_of_address, address) : MAP_ABSENT;
	return index == MAP_ABSENT ? NULL : code->pages.items[index].copy;
}

static void send_replaced(struct checks *checks, struct process *process, struct watched_page *page,
			  struct page_part part, uint64_t seen_ns)
{
	struct event event = { .kind = EVENT_JIT_CHANGE, .pid = process->pid, .tid = process->pid, .time_ns = seen_ns };
	event.jit = (struct event_jit){ .start = page->address + part.from,
					.size = part.end - part.from,
					.since_ns = page->copy ? page->copied_ns : process->started_ns };
	first_error_keep(&checks->failure, event_emit(checks->options.sink, &event));
	first_error_keep(&checks->failure,
			 jit_files_note_replaced(process, event.jit.start, event.jit.size, page->listed_size));
	page->has_been_changed = true;
	checks->replaced_ns = process->code->replaced_ns = seen_ns;
}

/* A method that lives on is the same whatever its bytes are, so its part of the copy is brought up to date. */
static void judge_java_methods(struct checks *checks, struct process *process, struct watched_page *page,
			       struct read_page *read, uint64_t seen_ns)
{
	for (size_t i = 0; i < page->methods.count; i++) {
		const struct hotspot_method *method = &page->methods.items[i];
		struct page_part part = { MAX(method->start, page->address) - page->address,
					  MIN(method->end - page->address, CODE_PAGE_SIZE) };
		if (!hotspot_methods_have(&read->methods, method))
			send_replaced(checks, process, page, part, seen_ns);
		memcpy(page->copy + part.from, read->bytes + part.from, part.end - part.from);
	}
	page->hash = read->hash;
}

static void judge_generated_page(struct checks *checks, struct process *process, struct watched_page *page,
				 struct read_page *read, const struct reading *reading)
{
	struct watched_code *code = process->code;
	judge_java_methods(checks, process, page, read, reading->ended_ns);
	const uint8_t *before = page->copy ?: inherited_copy(checks, process, page->address);
	if (before && memcmp(before, read->bytes, CODE_PAGE_SIZE) != 0)
		for (struct page_part part = { 0 }; jit_next_change(before, read->bytes, &part);)
			send_replaced(checks, process, page, part, reading->ended_ns);
	page->checked_ns = page->copied_ns = reading->started_ns;
	page->listed_size = reading->listed_size;
	if (!page->copy) {
		if (checks->copy_count == COPY_LIMIT ||
		    !array_append(&code->generated, (uint32_t)(page - code->pages.items))) {
			code->is_denied = true;
			return;
		}
		checks->copy_count++;
	}
	free(page->copy);
	page->copy = take_ptr(read->bytes);
	free(page->methods.items);
	page->methods = read->methods;
	read->methods = (hotspot_methods){ 0 };
}

static void adopt_copy(struct checks *checks, struct process *process, const struct code_range *memory,
		       struct code_range copied, const struct reading *reading)
{
	if (copied.start < memory->start || copied.end > memory->end)
		return;
	/* Where generated code has been replaced, other code may have run here before. */
	copied.mapped_ns = process->code->replaced_ns > memory->mapped_ns ? reading->ended_ns : memory->mapped_ns;
	copied.is_copy = true;
	send_range(checks, process, &copied, copied.mapped_ns);
	if (!code_ranges_add(&process->ranges, copied))
		first_error_keep(&checks->failure, error_no_memory());
}

void verdicts_send(struct checks *checks, struct process *process, struct reading *reading)
{
	process->code->is_denied |= reading->is_denied;
	process->code->hotspot = reading->hotspot;
	for (size_t i = 0; i < reading->pages.count; i++) {
		struct read_page *read = &reading->pages.items[i];
		/* If something else was mapped there meanwhile, that is what was read. */
		const struct code_range *range = code_ranges_find(&process->ranges, read->address);
		if (read->finding == PAGE_UNREAD || !range || range->file != read->range.file ||
		    (range->mapped_ns != read->range.mapped_ns && read->finding != PAGE_GENERATED))
			continue;
		struct watched_page *page = watched_page_in(checks, process, range, read->address);
		if (!page)
			return;
		if (read->finding == PAGE_COPIED)
			adopt_copy(checks, process, range, read->copied, reading);
		else if (read->finding == PAGE_GENERATED)
			judge_generated_page(checks, process, page, read, reading);
		else
			judge_file_page(checks, process, page, read, reading);
	}
}
