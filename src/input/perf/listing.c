/* Under --tail-synthesize and --overwrite, perf lists what is there when it ends, and dates it to the beginning. */
#include "input/perf/scan.h"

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

/*
 * Whether the kernel's own records say that this place changed, so that the listing holds only for its end. Marks the
 * last of them if the listing contradicts it.
 */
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

struct symv_error *perf_drop_late_listings(struct perf_scan *scan)
{
	struct perf_change *changes = scan->changes.items;
	size_t listed = 0;
	bool has_late = false;
	for (; listed < scan->changes.count && changes[listed].record.origin.time_ns == 0; listed++)
		has_late |= is_listed_late(&changes[listed]);
	if (!has_late)
		return NULL;
	scoped(map_release) struct map last_changes = { 0 };
	for (size_t i = listed; i < scan->changes.count; i++) {
		uint64_t key;
		if (key_of_change(&changes[i], &key) && !map_put(&last_changes, key, i))
			return error_no_memory();
	}
	size_t kept = 0;
	for (size_t i = 0; i < scan->changes.count; i++) {
		if (!is_listed_late(&changes[i]) || !yields_to_records(scan, &last_changes, &changes[i]))
			changes[kept++] = changes[i];
	}
	scan->changes.count = kept;
	return NULL;
}
