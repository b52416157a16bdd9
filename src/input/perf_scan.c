#include "input/perf_scan.h"

#include "base/sort_by_member.h"

struct scanner {
	struct input *input;
	struct perf_file *file;
	struct perf_scan *scan;
	struct perf_stream stream;
	struct perf_blocks *blocks;
	uint64_t previous_ns;
	uint64_t round_end_ns;
};

void perf_scan_release(struct perf_scan *scan)
{
	for (size_t i = 0; i < scan->part_count; i++)
		free(scan->blocks[i].earliest_ns.items);
	free(scan->changes.items);
	free(scan->cgroup_entries.items);
	map_release(&scan->cgroup_of_pid);
	intern_release(&scan->deferred_chains);
	map_release(&scan->deferred_chain_numbers);
	arena_release(&scan->arena);
}

static void scanner_release(struct scanner *scanner)
{
	perf_stream_release(&scanner->stream);
}

static void note_time(struct scanner *scanner, uint64_t time_ns)
{
	struct perf_scan *scan = scanner->scan;
	if (time_ns == 0)
		return;
	scan->first_ns = scan->first_ns ? MIN(scan->first_ns, time_ns) : time_ns;
	scan->last_ns = MAX(scan->last_ns, time_ns);
	scanner->previous_ns = time_ns;
}

static bool note_cgroup(struct scanner *scanner, const struct perf_attr *attr)
{
	struct perf_scan *scan = scanner->scan;
	struct perf_record record;
	if (!perf_record_decode(&attr->layout, scanner->stream.record, &record))
		return true;
	struct perf_cgroup_entry entry = { record.origin.time_ns, record.sample.cgroup_id, record.origin.pid };
	if (entry.cgroup_id == MAP_ABSENT || map_get(&scan->cgroup_of_pid, entry.pid) == entry.cgroup_id)
		return true;
	return map_put(&scan->cgroup_of_pid, entry.pid, entry.cgroup_id) && array_append(&scan->cgroup_entries, entry);
}

static struct symv_error *scan_sample(struct scanner *scanner)
{
	struct perf_timed_sample timed;
	if (unlikely(!perf_sample_place(scanner->file, &scanner->stream, &timed))) {
		input_note_damage(scanner->input, "some samples are damaged, and were left out");
		return NULL;
	}
	note_time(scanner, timed.origin.time_ns);
	bool kept = perf_blocks_add(scanner->blocks, timed.origin.time_ns, scanner->stream.record.size) &&
		    (!(timed.attr->layout.sample_type & PERF_SAMPLE_CGROUP) || note_cgroup(scanner, timed.attr));
	return kept ? NULL : error_no_memory();
}

static bool is_change(uint32_t type)
{
	switch (type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
	case PERF_RECORD_COMM:
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_BPF_EVENT:
	case PERF_RECORD_CGROUP:
		return true;
	default:
		return false;
	}
}

/* A virtual machine's mappings must not be taken for the host's. */
static bool is_of_guest(const struct perf_header *header)
{
	uint16_t mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

static struct symv_error *scan_change(struct scanner *scanner)
{
	struct perf_scan *scan = scanner->scan;
	struct span bytes = scanner->stream.record;
	if (!scanner->stream.lasts)
		bytes.data = arena_copy(&scan->arena, bytes.data, bytes.size);
	if (!bytes.data)
		return error_no_memory();
	const struct perf_attr *attr = perf_file_attr_of(scanner->file, scanner->stream.header.type, bytes);
	if (!attr && scanner->file->attrs.count)
		attr = scanner->file->attrs.items;
	struct perf_change change = { .earlier_ns = scanner->previous_ns };
	if (!attr || !perf_record_decode(&attr->layout, bytes, &change.record)) {
		input_note_damage(scanner->input, "some records are damaged, and were left out");
		scan->has_unreadable_changes = true;
		return NULL;
	}
	change.is_timed = attr->layout.sample_id_all && (attr->layout.sample_type & PERF_SAMPLE_TIME);
	change.is_listed = change.is_timed && change.record.origin.time_ns == 0;
	if (change.is_timed)
		note_time(scanner, change.record.origin.time_ns);
	else
		change.record.origin.time_ns = scan->last_ns;
	return array_append(&scan->changes, change) ? NULL : error_no_memory();
}

static struct symv_error *scan_deferred_chain(struct scanner *scanner)
{
	struct perf_scan *scan = scanner->scan;
	const struct perf_attr *attr =
		perf_file_attr_of(scanner->file, PERF_TYPE_CALLCHAIN_DEFERRED, scanner->stream.record);
	struct perf_record record;
	if (!attr || !perf_record_decode(&attr->layout, scanner->stream.record, &record))
		return NULL;
	uint32_t number = intern(&scan->deferred_chains, record.deferred.call_chain);
	uint64_t key = perf_deferred_key(record.origin.tid, record.deferred.cookie);
	return number != INTERN_NONE && map_put(&scan->deferred_chain_numbers, key, number) ? NULL : error_no_memory();
}

static struct symv_error *scan_record(struct scanner *scanner)
{
	const struct perf_header *header = &scanner->stream.header;
	if (likely(header->type == PERF_RECORD_SAMPLE))
		return scan_sample(scanner);
	if (is_change(header->type))
		return is_of_guest(header) ? NULL : scan_change(scanner);
	if (header->type == PERF_TYPE_CALLCHAIN_DEFERRED)
		return scan_deferred_chain(scanner);
	if (header->type == TOOL_RECORD_FINISHED_ROUND) {
		/* A round vouches only for the times that the round before it had reached. */
		scanner->scan->settled_ns = scanner->round_end_ns;
		scanner->round_end_ns = scanner->scan->last_ns;
	}
	return perf_file_take_tool_record(scanner->file, header, scanner->stream.record);
}

static bool has_copied_stacks(const struct perf_file *file)
{
	for (size_t i = 0; i < file->attrs.count; i++) {
		if (file->attrs.items[i].layout.sample_type & PERF_SAMPLE_STACK_USER)
			return true;
	}
	return false;
}

static struct symv_error *scan_part(struct input *input, struct perf_file *file, size_t index, struct perf_scan *scan)
{
	const struct perf_part *part = &file->parts.items[index];
	scoped(scanner_release) struct scanner scanner = { input, file, scan, perf_stream_over(file, part),
							   &scan->blocks[index] };
	/* Little of a copied stack is read, so mapping its pages twice would cost as much as unwinding it. */
	if (file->parts.count == 1 && has_copied_stacks(file))
		perf_stream_keep_pages(&scanner.stream);
	while (perf_stream_next(&scanner.stream))
		TRY(scan_record(&scanner));
	if (scanner.stream.is_out_of_memory)
		return error_no_memory();
	perf_blocks_seal(scanner.blocks);
	if (scanner.stream.is_damaged) {
		scan->is_cut = true;
		input_note_damage(input, "cut short or damaged at offset 0x%zx; every sample before that was read",
				  (size_t)(scanner.stream.rest.data - blob_bytes(part->blob).data));
	}
	return NULL;
}

/* Changes at one time would hide each other, but a sample without a time must be held against them all. */
static void number_untimed_changes(struct perf_scan *scan)
{
	for (size_t i = 0; i < scan->changes.count; i++)
		scan->changes.items[i].record.origin.time_ns = i + 1;
}

static uint64_t key_of_process(uint32_t pid)
{
	return hash_pair(0, pid);
}

/* Where the change puts or removes code, or the process that it starts anew. False for other changes. */
static bool key_of_change(const struct perf_change *change, uint64_t *ret)
{
	const struct perf_record *record = &change->record;
	struct event task;
	if (perf_change_is_mapping(change, false))
		*ret = hash_pair(record->mmap.start, record->origin.pid);
	else if (record->header.type == PERF_RECORD_KSYMBOL)
		*ret = hash_pair(record->ksymbol.start, 0);
	else if (perf_record_task_event(record, &task) && task.pid == task.tid &&
		 (task.kind == EVENT_FORK || task.kind == EVENT_EXEC))
		*ret = key_of_process(task.pid);
	else
		return false;
	return true;
}

static bool is_listed_late(const struct perf_change *change)
{
	return change->is_listed && change->earlier_ns &&
	       (perf_change_is_mapping(change, false) || change->record.header.type == PERF_RECORD_KSYMBOL);
}

/* Whether the kernel's own records say that this place changed, so that the listing holds only for its end. */
static bool yields_to_records(struct perf_scan *scan, const struct map *last_changes, const struct perf_change *listed)
{
	uint64_t key;
	uint64_t index = key_of_change(listed, &key) ? map_get(last_changes, key) : MAP_ABSENT;
	if (!perf_change_is_mapping(listed, false))
		return index != MAP_ABSENT;
	if (index == MAP_ABSENT)
		return map_get(last_changes, key_of_process(listed->record.origin.pid)) != MAP_ABSENT;
	struct perf_change *last = &scan->changes.items[index];
	uint64_t inode = listed->record.mmap.key.inode;
	last->was_replaced_unseen = perf_change_is_mapping(last, false) && inode && last->record.mmap.key.inode &&
				    inode != last->record.mmap.key.inode;
	return true;
}

/* Under --tail-synthesize and --overwrite, perf lists what is there when it ends, and dates it to the beginning. */
static bool drop_late_listings(struct perf_scan *scan)
{
	struct perf_change *changes = scan->changes.items;
	size_t listed = 0;
	bool has_late = false;
	for (; listed < scan->changes.count && changes[listed].record.origin.time_ns == 0; listed++)
		has_late |= is_listed_late(&changes[listed]);
	if (!has_late)
		return true;
	scoped(map_release) struct map last_changes = { 0 };
	for (size_t i = listed; i < scan->changes.count; i++) {
		uint64_t key;
		if (key_of_change(&changes[i], &key) && !map_put(&last_changes, key, i))
			return false;
	}
	size_t kept = 0;
	for (size_t i = 0; i < scan->changes.count; i++) {
		if (!is_listed_late(&changes[i]) || !yields_to_records(scan, &last_changes, &changes[i]))
			changes[kept++] = changes[i];
	}
	scan->changes.count = kept;
	return true;
}

struct symv_error *perf_scan_file(struct input *input, struct perf_file *file, struct perf_scan *ret)
{
	ret->blocks = arena_array(&ret->arena, file->parts.count, sizeof(*ret->blocks));
	if (!ret->blocks)
		return error_no_memory();
	ret->part_count = file->parts.count;
	ret->is_cut = file->is_cut;
	for (size_t i = 0; i < file->parts.count; i++)
		TRY(scan_part(input, file, i, ret));
	if (file->attrs.count == 0)
		return error_new(SYMV_ERROR_CORRUPT, "%s: cut short or damaged before its list of events", file->name);
	if (ret->last_ns == 0)
		number_untimed_changes(ret);
	bool ordered = array_sort_by_member(&ret->changes, record.origin.time_ns) && drop_late_listings(ret);
	return ordered ? NULL : error_no_memory();
}
