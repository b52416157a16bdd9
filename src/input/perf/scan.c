#include "input/perf/scan.h"

#include "base/containers/sort_by_member.h"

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
	free(scan->switches_in.items);
	map_release(&scan->cgroup_of_pid);
	intern_release(&scan->deferred_chains);
	map_release(&scan->deferred_chain_numbers);
	throttling_release(&scan->throttling);
	arena_release(&scan->arena);
}

static void scanner_release(struct scanner *scanner)
{
	perf_stream_release(&scanner->stream);
}

static void note_time(struct scanner *scanner, uint64_t time_ns)
{
	struct perf_scan *scan = scanner->scan;
	if (time_ns == 0 || time_ns >= PERF_OFF_CPU_TOTALS_NS)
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

static struct symv_error *scan_throttling(struct scanner *scanner)
{
	const struct perf_attr *attr =
		perf_file_attr_of(scanner->file, scanner->stream.header.type, scanner->stream.record);
	struct perf_record record;
	if (!attr || !perf_record_decode(&attr->layout, scanner->stream.record, &record))
		return NULL;
	return throttling_add(&scanner->scan->throttling, &record, attr->interval_ns) ? NULL : error_no_memory();
}

static struct symv_error *scan_switch(struct scanner *scanner)
{
	struct perf_header header = scanner->stream.header;
	const struct perf_attr *attr = perf_file_attr_of(scanner->file, header.type, scanner->stream.record);
	struct perf_origin origin;
	if ((header.misc & PERF_RECORD_MISC_SWITCH_OUT) || !attr ||
	    !perf_origin_decode(&attr->layout, scanner->stream.record, &header, &origin))
		return NULL;
	const struct perf_switch_in entry = { origin.time_ns, origin.tid };
	return array_append(&scanner->scan->switches_in, entry) ? NULL : error_no_memory();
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
	if (header->type == PERF_RECORD_THROTTLE || header->type == PERF_RECORD_UNTHROTTLE)
		return scan_throttling(scanner);
	if (header->type == PERF_RECORD_SWITCH || header->type == PERF_RECORD_SWITCH_CPU_WIDE)
		return scan_switch(scanner);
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
	if (perf_scan_is_untimed(ret))
		number_untimed_changes(ret);
	return array_sort_by_member(&ret->changes, record.origin.time_ns) ? NULL : error_no_memory();
}
