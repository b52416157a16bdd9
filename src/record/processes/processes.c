#include "record/processes/processes.h"

#include "base/containers/search.h"

/* The index of the first range that ends after the address. */
static size_t first_ending_after(const struct code_ranges *ranges, uint64_t address)
{
	return partition_point(i, 0, ranges->count, ranges->items[i].end <= address);
}

const struct code_range *code_ranges_find(const struct code_ranges *ranges, uint64_t address)
{
	size_t index = first_ending_after(ranges, address);
	return index < ranges->count && ranges->items[index].start <= address ? &ranges->items[index] : NULL;
}

bool code_ranges_add(struct code_ranges *ranges, struct code_range range)
{
	if (!array_reserve(ranges, ranges->count + 2))
		return false;
	struct code_range *items = ranges->items, pieces[3];
	size_t first = first_ending_after(ranges, range.start), end = first, count = 0;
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
	process->thread_count = 0;
	process->serial = ++table->last_serial;
	process->started_ns = time_ns;
	process->exited_ns = 0;
	process->sharing = 0;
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

bool process_inherit(struct process *child, const struct process *parent)
{
	if (!array_reserve(&child->ranges, parent->ranges.count + 1))
		return false;
	for (size_t i = 0; i < parent->ranges.count; i++)
		child->ranges.items[i] = parent->ranges.items[i];
	child->ranges.count = parent->ranges.count;
	child->has_overwritten_code = parent->has_overwritten_code;
	child->cgroup = parent->cgroup;
	child->cgroup_id = parent->cgroup_id;
	return true;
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
