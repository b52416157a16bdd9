/* A lookup: read each unit of its plan once. */
#include "base/threads/parallel.h"
#include "dwarf/plan.h"

enum {
	/* Reading a whole unit costs about three reads for a few addresses. After it, a lookup reads nothing. */
	VISITS_BEFORE_KEEPING = 3,
	KEPT_BYTES_LIMIT = 128 << 20,
};

struct batch {
	const elf_vaddr *addresses;
	size_t count;
	const struct naming_request *request;
	struct naming *namings;
	struct plan *plan;
	atomic_bool has_unlisted_code;
};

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

static bool name_from(const struct batch *batch, struct worker *worker, const struct unit_table *table,
		      const struct visit *visit)
{
	const struct plan *plan = batch->plan;
	struct naming_request request = *batch->request;
	request.arena = &worker->results;
	struct table_position position = { 0 };
	for (size_t i = visit->first; i < visit->first + visit->count; i++) {
		uint64_t end;
		struct dwarf_place place = unit_table_advance(table, plan->addresses.items[i], &position, &end);
		if (!dwarf_place_frames(&place, table->scopes.items, &request,
					&batch->namings[plan->order.items[i].value]))
			return false;
	}
	return true;
}

static struct symv_error *visit_unit(const struct batch *batch, const struct visit *visit, unsigned int thread)
{
	const struct plan *plan = batch->plan;
	struct worker *worker = plan->dwarf->workers.items[thread];
	struct code_unit *unit = &plan->dwarf->units.items[visit->unit];
	bool is_indexed = plan->instalment && visit->unit >= plan->instalment->first_unit &&
			  visit->unit < plan->instalment->end_unit;
	if (!visit->count && !is_indexed)
		return NULL;
	if (visit->count && !unit->whole && unit->visits++ >= VISITS_BEFORE_KEEPING &&
	    plan->dwarf->kept_bytes < KEPT_BYTES_LIMIT)
		TRY(keep_whole(worker, unit));
	if (!unit->whole && is_indexed)
		TRY(worker_read_whole_unit(worker, unit, &worker->table));
	else if (!unit->whole)
		TRY(worker_read_unit(worker, unit,
				     (struct filter){ plan->addresses.items + visit->first, visit->count },
				     batch->request, &worker->table));
	const struct unit_table *table = unit->whole ?: &worker->table;
	if (!name_from(batch, worker, table, visit))
		return error_no_memory();
	return is_indexed ? instalment_add(plan, visit->unit, table, thread) : NULL;
}

static uint64_t window_start(const struct plan *plan, const struct visit *first)
{
	return plan->surveys && first->unit == 0 ? 0 : plan->dwarf->units.items[first->unit].offset;
}

static struct symv_error *run_task(void *context, size_t task, unsigned int thread)
{
	struct batch *batch = context;
	struct plan *plan = batch->plan;
	struct worker *worker = plan->dwarf->workers.items[thread];
	const struct visit *first = &plan->visits.items[plan->task_starts.items[task]];
	const struct visit *last = &plan->visits.items[plan->task_starts.items[task + 1] - 1];
	worker->file = plan->stream.inflater ? &worker->window.file : plan->dwarf->file;
	uint64_t start = window_start(plan, first), end = unit_end(plan->dwarf, last->unit);
	if (plan->stream.inflater)
		TRY(info_stream_take(&plan->stream, task, start, end, &worker->window));
	if (plan->surveys && !batch->has_unlisted_code && has_unlisted_code(worker, start, end, first->unit))
		batch->has_unlisted_code = true;
	for (const struct visit *visit = first; visit <= last; visit++)
		TRY(visit_unit(batch, visit, thread));
	worker_release_pages(worker);
	return NULL;
}

static struct symv_error *run(struct batch *batch, struct plan *plan)
{
	struct dwarf *dwarf = plan->dwarf;
	batch->plan = plan;
	TRY(plan_make(plan, batch->addresses, batch->count));
	size_t task_count = plan->task_starts.count - 1;
	size_t threads = MIN(plan->threads, task_count);
	TRY(dwarf_add_workers(dwarf, threads));
	if (plan->stream.inflater && task_count) {
		dwarf->streamed_lookups++;
		TRY(info_stream_start(&plan->stream, window_start(plan, plan->visits.items), plan->threads));
	}
	struct symv_error *err = parallel_for((unsigned int)threads, task_count, run_task, batch);
	dwarf->streamed_bytes += plan->stream.position;
	for (size_t i = 0; i < threads; i++) {
		arena_adopt(batch->request->arena, &dwarf->workers.items[i]->results);
		buffer_release(&dwarf->workers.items[i]->window.bytes);
	}
	return err;
}

/* With the whole section, and every unit that an address needs. */
static struct symv_error *run_again(struct batch *batch, const struct plan *first, size_t first_unit)
{
	scoped(plan_release) struct plan plan = { first->dwarf, first->threads, first_unit };
	return run(batch, &plan);
}

/* Another thread may be filling the other fields. */
static void forget_answers(const struct batch *batch)
{
	for (struct naming *naming = batch->namings; naming < batch->namings + batch->count; naming++) {
		naming->frames = NULL;
		naming->frame_count = 0;
		naming->described = (struct described_extent){ 0 };
		naming->twins = NULL;
	}
}

static struct symv_error *look_up(struct batch *batch, struct plan *plan)
{
	struct dwarf *dwarf = plan->dwarf;
	struct symv_error *err = run(batch, plan);
	if (plan->stream.is_damaged) {
		symv_error_destroy(err);
		forget_answers(batch);
		if (plan->instalment)
			plan->instalment->end_unit = plan->instalment->first_unit;
		return run_again(batch, plan, 0);
	}
	TRY(err);
	if (batch->has_unlisted_code)
		TRY(run_again(batch, plan, dwarf->units.count));
	else if (plan->surveys)
		dwarf->all_units_mapped = true;
	if (plan->instalment)
		plan->instalment->is_last = dwarf->all_units_mapped && plan->instalment->end_unit == dwarf->units.count;
	return NULL;
}

struct symv_error *dwarf_name_with(struct dwarf *dwarf, const elf_vaddr *addresses, size_t count,
				   const struct naming_request *request, struct dwarf_instalment *instalment,
				   struct naming *ret)
{
	TRY(dwarf_begin_call(dwarf));
	if (instalment) {
		instalment->end_unit = instalment->first_unit;
		instalment->is_last = false;
	}
	scoped(plan_release) struct plan plan = { dwarf, MAX(request->threads, 1), .is_first_pass = true, instalment };
	struct symv_error *err = look_up(&(struct batch){ addresses, count, request, ret }, &plan);
	dwarf_report_loss(dwarf);
	return err;
}

struct symv_error *dwarf_name(struct dwarf *dwarf, const elf_vaddr *addresses, size_t count,
			      const struct naming_request *request, struct naming *ret)
{
	return dwarf_name_with(dwarf, addresses, count, request, NULL, ret);
}
