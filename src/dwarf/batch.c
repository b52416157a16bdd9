/* A lookup: group the addresses by unit, and read each of those units once. */
#include "base/threads/parallel.h"
#include "dwarf/worker.h"

enum {
	/* A task is a run of units that ends at either of these. */
	TASK_BYTES = 1 << 20,
	TASK_ADDRESSES = 1024,
	/* Reading a whole unit costs about three reads for a few addresses. After it, a lookup reads nothing. */
	VISITS_BEFORE_KEEPING = 3,
	KEPT_BYTES_LIMIT = 128 << 20,
};

struct batch {
	struct dwarf *dwarf;
	const struct naming_request *request;
	struct naming *namings;
	ARRAY(struct keyed) order; /* each covered address's unit and place in the request, by unit */
	ARRAY(uint64_t) addresses; /* in that order */
	ARRAY(size_t) task_starts;
};

static void batch_release(struct batch *batch)
{
	free(batch->order.items);
	free(batch->addresses.items);
	free(batch->task_starts.items);
}

/* False if an address in code has no unit. */
static bool assign_units(struct batch *batch, const elf_vaddr *addresses, size_t count)
{
	const interval_array *map = &batch->dwarf->unit_map;
	bool complete = true;
	batch->order.count = 0;
	for (size_t i = 0, next = 0; i < count; i++) {
		uint64_t address = addresses[i].value;
		if (next < map->count && map->items[next].end <= address)
			next += intervals_seek(map->items + next, map->count - next, address);
		if (next < map->count && map->items[next].start <= address)
			batch->order.items[batch->order.count++] = (struct keyed){ map->items[next].value, i };
		else if (is_code(batch->dwarf, address))
			complete = false;
	}
	return complete;
}

static bool split_into_tasks(struct batch *batch)
{
	const struct keyed *order = batch->order.items;
	const struct code_unit *units = batch->dwarf->units.items;
	for (size_t i = 0, start = 0; i < batch->order.count; i++) {
		bool full = i - start >= TASK_ADDRESSES ||
			    units[order[i].key].offset - units[order[start].key].offset >= TASK_BYTES;
		if (i && !(full && order[i].key != order[i - 1].key))
			continue;
		start = i;
		if (!array_append(&batch->task_starts, start))
			return false;
	}
	return array_append(&batch->task_starts, batch->order.count);
}

static struct symv_error *plan(struct batch *batch, const elf_vaddr *addresses, size_t count)
{
	if (!array_reserve(&batch->order, count) || !array_reserve(&batch->addresses, count))
		return error_no_memory();
	if (!assign_units(batch, addresses, count) && !batch->dwarf->all_units_mapped) {
		TRY(map_all_units(batch->dwarf));
		assign_units(batch, addresses, count);
	}
	if (!sort_keyed(batch->order.items, batch->order.count) || !split_into_tasks(batch))
		return error_no_memory();
	for (size_t i = 0; i < batch->order.count; i++)
		batch->addresses.items[i] = addresses[batch->order.items[i].value].value;
	return NULL;
}

static struct symv_error *keep_whole(struct worker *worker, struct code_unit *unit)
{
	auto_free struct unit_table *table = calloc(1, sizeof(*table));
	if (!table)
		return error_no_memory();
	struct symv_error *err = worker_read_whole_unit(worker, unit, table);
	if (err) {
		unit_table_release(table);
		return err;
	}
	worker->dwarf->kept_bytes += unit_table_size(table);
	unit->whole = take_ptr(table);
	return NULL;
}

static struct symv_error *name_in_unit(const struct batch *batch, struct worker *worker, size_t first, size_t count)
{
	struct code_unit *unit = &batch->dwarf->units.items[batch->order.items[first].key];
	struct filter filter = { batch->addresses.items + first, count };
	if (!unit->whole && unit->visits++ >= VISITS_BEFORE_KEEPING && batch->dwarf->kept_bytes < KEPT_BYTES_LIMIT)
		TRY(keep_whole(worker, unit));
	if (!unit->whole)
		TRY(worker_read_unit(worker, unit, filter, batch->request, &worker->table));
	const struct unit_table *table = unit->whole ? unit->whole : &worker->table;

	struct naming_request request = *batch->request;
	request.arena = &worker->results;
	struct table_position position = { 0 };
	for (size_t i = 0; i < count; i++) {
		uint64_t end;
		struct dwarf_place place = unit_table_advance(table, filter.addresses[i], &position, &end);
		if (!dwarf_place_frames(&place, table->scopes.items, &request,
					&batch->namings[batch->order.items[first + i].value]))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *run_task(void *context, size_t task, unsigned int thread)
{
	const struct batch *batch = context;
	struct worker *worker = batch->dwarf->workers.items[thread];
	const struct keyed *order = batch->order.items;
	size_t end = batch->task_starts.items[task + 1];
	for (size_t first = batch->task_starts.items[task], next = first; first < end; first = next) {
		while (next < end && order[next].key == order[first].key)
			next++;
		TRY(name_in_unit(batch, worker, first, next - first));
	}
	worker_release_pages(worker);
	return NULL;
}

struct symv_error *dwarf_name(struct dwarf *dwarf, const elf_vaddr *addresses, size_t count,
			      const struct naming_request *request, struct naming *ret)
{
	scoped(batch_release) struct batch batch = { dwarf, request, ret };
	TRY(dwarf_prepare(dwarf, request->threads));
	TRY(plan(&batch, addresses, count));
	size_t task_count = batch.task_starts.count - 1;
	size_t threads = MIN(MAX(request->threads, 1), task_count);
	TRY(dwarf_add_workers(dwarf, threads));
	struct symv_error *err = parallel_for((unsigned int)threads, task_count, run_task, &batch);
	for (size_t i = 0; i < threads; i++)
		arena_adopt(request->arena, &dwarf->workers.items[i]->results);
	dwarf_report_loss(dwarf);
	return err;
}
