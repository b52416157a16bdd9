#include "record/processes/processes.h"

#include "stack/interpreter.h"

#include "base/containers/search.h"

size_t code_ranges_first_after(const struct code_ranges *ranges, uint64_t address)
{
	return partition_point(i, 0, ranges->count, ranges->items[i].end <= address);
}

const struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address)
{
	size_t index = code_ranges_first_after(ranges, address);
	return index < ranges->count && ranges->items[index].start <= address ? &ranges->items[index] : NULL;
}

bool code_ranges_copy(struct code_ranges *to, const struct code_ranges *from)
{
	if (!array_reserve(to, from->count))
		return false;
	for (to->count = 0; to->count < from->count; to->count++)
		to->items[to->count] = from->items[to->count];
	return true;
}

bool code_ranges_add(struct code_ranges *ranges, struct code_range range)
{
	if (!array_reserve(ranges, ranges->count + 2))
		return false;
	struct code_range *items = ranges->items, pieces[3];
	size_t first = code_ranges_first_after(ranges, range.start), end = first, count = 0;
	while (end < ranges->count && items[end].start < range.end)
		end++;
	if (first < end && items[first].start < range.start) {
		pieces[count] = items[first];
		pieces[count++].end = range.start;
	}
	pieces[count++] = range;
	if (first < end && items[end - 1].end > range.end) {
		pieces[count] = items[end - 1];
		pieces[count].offset += range.end - pieces[count].start;
		pieces[count++].start = range.end;
	}
	memmove(&items[first + count], &items[end], (ranges->count - end) * sizeof(*items));
	memcpy(&items[first], pieces, count * sizeof(*items));
	ranges->count += count - (end - first);
	return true;
}

static void process_destroy(struct process *process)
{
	if (!process)
		return;
	free(process->ranges.items);
	free(process->ranges_before_exec.items);
	free(process->covered.items);
	free(process->replaced_code.items);
	free(process);
}

static struct process *process_from(uint64_t value)
{
	return value == MAP_ABSENT ? NULL : (struct process *)(uintptr_t)value;
}

struct process *process_table_find(const struct process_table *table, uint32_t pid)
{
	return process_from(map_get(&table->process_of_pid, pid));
}

struct process *process_table_slot(const struct process_table *table, size_t index)
{
	return process_from(table->process_of_pid.slots[index].value);
}

void process_table_release(struct process_table *table)
{
	for (size_t i = 0; i < table->process_of_pid.capacity; i++)
		process_destroy(process_table_slot(table, i));
	map_release(&table->process_of_pid);
	map_release(&table->serial_of_tid);
}

struct process *process_table_renew(struct process_table *table, uint32_t pid, uint64_t time_ns)
{
	struct process *process = process_table_find(table, pid);
	if (!process) {
		process = calloc(1, sizeof(*process));
		if (!process || !map_put(&table->process_of_pid, pid, (uintptr_t)process)) {
			free(process);
			return NULL;
		}
	}
	struct code_ranges spare = process->ranges_before_exec;
	process->ranges_before_exec = process->ranges;
	process->ranges = (struct code_ranges){ spare.items, 0, spare.capacity };
	process->pid = pid;
	process->covered.count = 0;
	process->thread_count = 0;
	process->serial = ++table->last_serial;
	process->started_ns = time_ns;
	process->exited_ns = 0;
	process->sharing = 0;
	process->vdso = process->interpreter = 0;
	process->exec_phase = EXEC_DONE;
	return process;
}

void process_table_sweep(struct process_table *table, uint64_t time_ns)
{
	/* A removal can move a later entry into the slot. */
	for (size_t i = 0; i < table->process_of_pid.capacity;) {
		struct process *process = process_table_slot(table, i);
		if (process && process->exited_ns && process->exited_ns <= time_ns) {
			map_remove(&table->process_of_pid, process->pid);
			process_destroy(process);
		} else {
			i++;
		}
	}
}

bool code_range_interpreter(const struct code_range *range, struct interpreter *ret)
{
	const struct tracked_file *file = range ? range->file : NULL;
	if (!file || !file->settled)
		return false;
	uint64_t address = code_range_middle(range);
	file_offset offset = { range->offset + (address - range->start) - file->embedded_at.value };
	return unwind_tables_interpreter(file->tables, offset, address, ret);
}

bool process_inherit(struct process *child, const struct process *parent)
{
	if (!code_ranges_copy(&child->ranges, &parent->ranges) || !code_ranges_copy(&child->covered, &parent->covered))
		return false;
	for (size_t i = 0; i < child->ranges.count; i++) {
		child->ranges.items[i].mapped_ns = child->started_ns;
		child->ranges.items[i].remapped_size = 0; /* the parent's verdicts are inherited */
	}
	child->parent_pid = parent->pid;
	child->vdso = parent->vdso;
	child->interpreter = parent->interpreter;
	child->has_overwritten_code = parent->has_overwritten_code;
	child->cgroup = parent->cgroup;
	child->cgroup_id = parent->cgroup_id;
	return true;
}

bool process_add_range(struct process *process, struct code_range range)
{
	const struct code_ranges *ranges = &process->ranges;
	for (size_t i = code_ranges_first_after(ranges, range.start);
	     i < ranges->count && ranges->items[i].start < range.end; i++) {
		const struct code_range *old = &ranges->items[i];
		if (range.file && old->file == range.file && old->start - old->offset == range.start - range.offset)
			range.remapped_size = range.end - range.start;
		range.covers_file |= !range.file && (old->file || old->covers_file);
		if (!range.file && old->file && !old->is_copy && !code_ranges_add(&process->covered, *old))
			return false;
	}
	return code_ranges_add(&process->ranges, range);
}

bool process_add_thread(struct process_table *table, struct process *process, uint32_t tid)
{
	if (map_get(&table->serial_of_tid, tid) == process->serial)
		return true;
	process->thread_count++;
	process->exited_ns = 0;
	return map_put(&table->serial_of_tid, tid, process->serial);
}

bool process_remove_thread(struct process_table *table, struct process *process, uint32_t tid)
{
	bool was_counted = map_get(&table->serial_of_tid, tid) == process->serial;
	map_remove(&table->serial_of_tid, tid);
	return was_counted && --process->thread_count == 0;
}
