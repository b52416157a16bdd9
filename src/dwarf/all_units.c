#include "dwarf/all_units.h"

#include "base/threads/parallel.h"
#include "dwarf/worker.h"

enum {
	FULL_READ_COST_PER_BYTE = 3,
	INFLATION_COST_PER_STORED_BYTE = 12,
	/* Neighbouring units share pages, so one thread takes several in a row. */
	TASKS_PER_THREAD = 64,
};

struct full_read {
	struct dwarf *dwarf;
	dwarf_unit_visitor *visit;
	void *context;
	size_t units_per_task;
	ARRAY(struct keyed) order; /* the unit map's intervals, by unit */
	ARRAY(size_t) starts;      /* where each unit's begin in `order` */
};

static void full_read_release(struct full_read *full_read)
{
	free(full_read->order.items);
	free(full_read->starts.items);
}

struct symv_error *dwarf_count_units(struct dwarf *dwarf, unsigned int threads, size_t *ret)
{
	TRY(dwarf_prepare(dwarf, threads));
	TRY(map_all_units(dwarf));
	*ret = dwarf->units.count;
	return NULL;
}

static bool order_by_unit(struct full_read *full_read)
{
	const struct dwarf *dwarf = full_read->dwarf;
	for (size_t i = 0; i < dwarf->unit_map.count; i++)
		if (!array_append(&full_read->order, (struct keyed){ dwarf->unit_map.items[i].value, i }))
			return false;
	if (!sort_keyed(full_read->order.items, full_read->order.count))
		return false;
	for (size_t unit = 0, next = 0; unit <= dwarf->units.count; unit++) {
		while (next < full_read->order.count && full_read->order.items[next].key < unit)
			next++;
		if (!array_append(&full_read->starts, next))
			return false;
	}
	return true;
}

static bool add_stretches(struct worker *worker, struct interval range, struct table_position *position)
{
	for (uint64_t address = range.start, end; address < range.end; address = end) {
		struct dwarf_place place = unit_table_advance(&worker->table, address, position, &end);
		end = MIN(end, range.end);
		if ((place.has_line || place.scope != DWARF_NO_SCOPE) &&
		    !array_append(&worker->stretches, (struct dwarf_stretch){ address, end, place }))
			return false;
	}
	return true;
}

static struct symv_error *read_unit(const struct full_read *full_read, size_t number, unsigned int thread)
{
	struct dwarf *dwarf = full_read->dwarf;
	struct worker *worker = dwarf->workers.items[thread];
	size_t first = full_read->starts.items[number];
	size_t end = full_read->starts.items[number + 1];
	if (first == end)
		return NULL;
	TRY(worker_read_whole_unit(worker, &dwarf->units.items[number], &worker->table));
	worker_release_pages(worker);
	worker->stretches.count = 0;
	struct table_position position = { 0 };
	for (size_t i = first; i < end; i++)
		if (!add_stretches(worker, dwarf->unit_map.items[full_read->order.items[i].value], &position))
			return error_no_memory();
	struct dwarf_whole_unit unit = { worker->table.scopes.items, worker->table.scopes.count,
					 worker->stretches.items, worker->stretches.count };
	return unit.stretch_count ? full_read->visit(full_read->context, number, thread, &unit) : NULL;
}

static struct symv_error *read_task(void *context, size_t task, unsigned int thread)
{
	const struct full_read *full_read = context;
	size_t end = MIN((task + 1) * full_read->units_per_task, full_read->dwarf->units.count);
	for (size_t number = task * full_read->units_per_task; number < end; number++)
		TRY(read_unit(full_read, number, thread));
	return NULL;
}

struct symv_error *dwarf_read_all_units(struct dwarf *dwarf, unsigned int threads, dwarf_unit_visitor *visit,
					void *context)
{
	size_t count;
	TRY(dwarf_count_units(dwarf, threads, &count));
	threads = (unsigned int)MAX(MIN(threads, count), 1);
	TRY(dwarf_add_workers(dwarf, threads));
	scoped(full_read_release) struct full_read full_read = { dwarf, visit, context,
								 count / threads / TASKS_PER_THREAD + 1 };
	if (!order_by_unit(&full_read))
		return error_no_memory();
	size_t task_count = (count + full_read.units_per_task - 1) / full_read.units_per_task;
	struct symv_error *err = parallel_for(threads, task_count, read_task, &full_read);
	dwarf_report_loss(dwarf);
	return err;
}

struct dwarf_effort dwarf_effort(const struct dwarf *dwarf)
{
	const struct debug_file *file = dwarf->file;
	if (!file)
		return (struct dwarf_effort){ 0 };
	uint64_t size = file->sections[SECTION_INFO].size + file->sections[SECTION_LINE].size +
			file->sections[SECTION_STR].size;
	struct dwarf_effort effort = { .inflated = file->compressed_size * INFLATION_COST_PER_STORED_BYTE,
				       .full_read = size * FULL_READ_COST_PER_BYTE };
	for (size_t i = 0; i < dwarf->workers.count; i++)
		effort.read += dwarf->workers.items[i]->bytes_read;
	return effort;
}
