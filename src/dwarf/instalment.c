#include "dwarf/plan.h"

enum {
	INDEXING_COST_PER_BYTE = 3,
	INFLATION_COST_PER_STORED_BYTE = 6,
};

/* Lines and strings are taken to be spread over the units as the entries are. */
static uint64_t share_of(const struct debug_file *file, uint64_t total, uint64_t info_bytes)
{
	return (uint64_t)((double)total * (double)info_bytes / (double)MAX(file->sizes[SECTION_INFO], 1));
}

static uint64_t cost_of_streaming(const struct debug_file *file, uint64_t info_bytes)
{
	return share_of(file, debug_file_compressed_size(file, SECTION_INFO), info_bytes) *
	       INFLATION_COST_PER_STORED_BYTE;
}

static uint64_t cost_of_indexing(const struct debug_file *file, uint64_t info_bytes)
{
	uint64_t size = file->sizes[SECTION_INFO] + file->sizes[SECTION_LINE] + file->sizes[SECTION_STR];
	return share_of(file, size, info_bytes) * INDEXING_COST_PER_BYTE;
}

static struct dwarf_effort effort_with(const struct dwarf *dwarf, unsigned int sections)
{
	const struct debug_file *file = dwarf->file;
	struct dwarf_effort effort = { .inflated = cost_of_streaming(file, dwarf->streamed_bytes),
				       .full_read = cost_of_indexing(file, file->sizes[SECTION_INFO]) };
	for (enum section i = 0; i < SECTION_COUNT; i++)
		if (sections >> i & 1)
			effort.inflated += debug_file_compressed_size(file, i) * INFLATION_COST_PER_STORED_BYTE;
	for (size_t i = 0; i < dwarf->workers.count; i++)
		effort.read += dwarf->workers.items[i]->bytes_read;
	return effort;
}

struct dwarf_effort dwarf_effort(const struct dwarf *dwarf)
{
	return dwarf->file ? effort_with(dwarf, dwarf->file->loaded) : (struct dwarf_effort){ 0 };
}

static uint64_t unit_size(const struct dwarf *dwarf, size_t number)
{
	return unit_end(dwarf, number) - dwarf->units.items[number].offset;
}

/* How far the lookup itself takes the stream. */
static uint64_t streamed_end(const struct plan *plan)
{
	if (plan->surveys)
		return plan->dwarf->file->sizes[SECTION_INFO];
	return plan->order.count ? unit_end(plan->dwarf, (size_t)plan->order.items[plan->order.count - 1].key) : 0;
}

uint64_t instalment_budget(const struct plan *plan)
{
	const struct dwarf *dwarf = plan->dwarf;
	const struct debug_file *file = dwarf->file;
	if (!plan->instalment->budget)
		return UINT64_MAX;
	struct dwarf_effort effort = effort_with(dwarf, file->loaded | ~(1U << SECTION_INFO));
	if (plan->stream.inflater)
		effort.inflated += cost_of_streaming(file, streamed_end(plan));
	uint64_t wanted = 0;
	for (size_t i = 0; i < plan->order.count; i++) {
		size_t unit = (size_t)plan->order.items[i].key;
		if ((i == 0 || unit != plan->order.items[i - 1].key) && !dwarf->units.items[unit].whole)
			wanted += unit_size(dwarf, unit);
	}
	effort.read += share_of(file, file->sizes[SECTION_INFO] + file->sizes[SECTION_LINE], wanted);
	return plan->instalment->budget(plan->instalment, effort);
}

/* The first unit's size is not held against the budget, or a large one would stop the index for good. */
void instalment_choose(const struct plan *plan, uint64_t budget)
{
	const struct dwarf *dwarf = plan->dwarf;
	size_t first = MIN(plan->instalment->first_unit, dwarf->units.count), end = first;
	uint64_t reached = streamed_end(plan);
	for (uint64_t bytes = 0; end < dwarf->units.count; end++) {
		bytes += unit_size(dwarf, end);
		uint64_t further = plan->stream.inflater ? MAX(unit_end(dwarf, end), reached) - reached : 0;
		if (cost_of_streaming(dwarf->file, further) + (end > first ? cost_of_indexing(dwarf->file, bytes) : 0) >
		    budget)
			break;
	}
	plan->instalment->end_unit = end;
}

bool instalment_order_intervals(struct plan *plan)
{
	const struct dwarf *dwarf = plan->dwarf;
	for (size_t i = 0; i < dwarf->unit_map.count; i++)
		if (!array_append(&plan->intervals, (struct keyed){ dwarf->unit_map.items[i].value, i }))
			return false;
	if (!sort_keyed(plan->intervals.items, plan->intervals.count))
		return false;
	for (size_t unit = 0, next = 0; unit <= dwarf->units.count; unit++) {
		while (next < plan->intervals.count && plan->intervals.items[next].key < unit)
			next++;
		if (!array_append(&plan->interval_starts, next))
			return false;
	}
	return true;
}

static bool add_stretches(struct worker *worker, const struct unit_table *table, struct interval range,
			  struct table_position *position)
{
	for (uint64_t address = range.start, end; address < range.end; address = end) {
		struct dwarf_place place = unit_table_advance(table, address, position, &end);
		end = MIN(end, range.end);
		if ((place.has_line || place.scope != DWARF_NO_SCOPE) &&
		    !array_append(&worker->stretches, (struct dwarf_stretch){ address, end, place }))
			return false;
	}
	return true;
}

struct symv_error *instalment_add(const struct plan *plan, size_t number, const struct unit_table *table,
				  unsigned int thread)
{
	const struct dwarf *dwarf = plan->dwarf;
	struct worker *worker = dwarf->workers.items[thread];
	worker->stretches.count = 0;
	struct table_position position = { 0 };
	for (size_t i = plan->interval_starts.items[number]; i < plan->interval_starts.items[number + 1]; i++)
		if (!add_stretches(worker, table, dwarf->unit_map.items[plan->intervals.items[i].value], &position))
			return error_no_memory();
	struct dwarf_whole_unit unit = { table->scopes.items, table->scopes.count, worker->stretches.items,
					 worker->stretches.count };
	return unit.stretch_count ? plan->instalment->visit(plan->instalment, number, thread, &unit) : NULL;
}
