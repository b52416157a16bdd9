#include "dwarf/plan.h"

enum {
	/* A task is a run of units that ends at either of these. */
	TASK_BYTES = 1 << 20,
	TASK_ADDRESSES = 1024,
	/* A report asks once or twice. Whoever goes on is better served by the whole section. */
	STREAMED_LOOKUP_LIMIT = 2,
};

void plan_release(struct plan *plan)
{
	free(plan->order.items);
	free(plan->addresses.items);
	free(plan->visits.items);
	free(plan->task_starts.items);
	free(plan->intervals.items);
	free(plan->interval_starts.items);
	info_stream_release(&plan->stream);
}

/* False if an address in code has no unit. */
static bool assign_units(struct plan *plan, const elf_vaddr *addresses, size_t count)
{
	const interval_array *map = &plan->dwarf->unit_map;
	bool complete = true;
	plan->order.count = 0;
	for (size_t i = 0, next = 0; i < count; i++) {
		uint64_t address = addresses[i].value;
		if (next < map->count && map->items[next].end <= address)
			next += intervals_seek(map->items + next, map->count - next, address);
		if (next == map->count || map->items[next].start > address)
			complete = complete && !is_code(plan->dwarf, address);
		else if (map->items[next].value >= plan->first_unit)
			plan->order.items[plan->order.count++] = (struct keyed){ map->items[next].value, i };
	}
	return complete;
}

/* Whether one pass over the listed units, in their order, can be all that is needed. */
static bool is_in_order(const struct plan *plan)
{
	const struct dwarf *dwarf = plan->dwarf;
	const struct dwarf_instalment *instalment = plan->instalment;
	if (!plan->is_first_pass || !dwarf->units.count ||
	    (instalment && (!instalment->budget || instalment->first_unit >= dwarf->units.count)))
		return false;
	for (size_t i = 1; i < dwarf->units.count; i++)
		if (dwarf->units.items[i].offset <= dwarf->units.items[i - 1].offset)
			return false;
	return true;
}

static bool may_stream(const struct plan *plan)
{
	const struct dwarf *dwarf = plan->dwarf;
	return !(dwarf->file->loaded >> SECTION_INFO & 1) && dwarf->streamed_lookups < STREAMED_LOOKUP_LIMIT &&
	       debug_file_compressed_size(dwarf->file, SECTION_INFO) && is_in_order(plan);
}

static struct symv_error *look_for_unlisted_units(struct plan *plan)
{
	plan->surveys = !plan->dwarf->all_units_mapped && is_in_order(plan);
	return plan->surveys ? NULL : map_all_units(plan->dwarf);
}

static struct symv_error *plan_instalment(struct plan *plan)
{
	struct dwarf_instalment *instalment = plan->instalment;
	uint64_t budget = instalment_budget(plan);
	if (!budget) {
		plan->instalment = NULL;
		return NULL;
	}
	instalment_choose(plan, budget);
	if (instalment->end_unit == plan->dwarf->units.count) {
		TRY(look_for_unlisted_units(plan));
		instalment_choose(plan, budget);
	}
	return instalment_order_intervals(plan) ? NULL : error_no_memory();
}

static bool list_visits(struct plan *plan)
{
	size_t from = plan->instalment && !plan->surveys ? plan->instalment->first_unit : 0;
	size_t to = plan->surveys ? plan->dwarf->units.count : plan->instalment ? plan->instalment->end_unit : 0;
	for (size_t next = 0; next < plan->order.count || from < to;) {
		size_t wanted = next < plan->order.count ? (size_t)plan->order.items[next].key : SIZE_MAX;
		struct visit visit = { from < to && from <= wanted ? from++ : wanted, next };
		while (next < plan->order.count && plan->order.items[next].key == visit.unit)
			next++;
		visit.count = next - visit.first;
		if (!array_append(&plan->visits, visit))
			return false;
	}
	return true;
}

static bool split_into_tasks(struct plan *plan)
{
	const struct visit *visits = plan->visits.items;
	const struct code_unit *units = plan->dwarf->units.items;
	for (size_t i = 0, start = 0; i < plan->visits.count; i++) {
		if (i && visits[i].first - visits[start].first < TASK_ADDRESSES &&
		    units[visits[i].unit].offset - units[visits[start].unit].offset < TASK_BYTES)
			continue;
		start = i;
		if (!array_append(&plan->task_starts, start))
			return false;
	}
	return array_append(&plan->task_starts, plan->visits.count);
}

struct symv_error *plan_make(struct plan *plan, const elf_vaddr *addresses, size_t count)
{
	struct dwarf *dwarf = plan->dwarf;
	if (!array_reserve(&plan->order, count) || !array_reserve(&plan->addresses, count))
		return error_no_memory();
	if (may_stream(plan))
		TRY(info_stream_open(dwarf->file, &plan->stream));
	if (!plan->stream.inflater)
		TRY(debug_file_load(dwarf->file, ALL_SECTIONS, plan->threads));
	if (!assign_units(plan, addresses, count) && !dwarf->all_units_mapped) {
		TRY(look_for_unlisted_units(plan));
		if (!plan->surveys)
			assign_units(plan, addresses, count);
	}
	if (!sort_keyed(plan->order.items, plan->order.count))
		return error_no_memory();
	for (size_t i = 0; i < plan->order.count; i++)
		plan->addresses.items[i] = addresses[plan->order.items[i].value].value;
	if (plan->instalment)
		TRY(plan_instalment(plan));
	return list_visits(plan) && split_into_tasks(plan) ? NULL : error_no_memory();
}
