/* Which units a lookup reads, in which tasks, and whether from a stream. */
#pragma once

#include "dwarf/instalment.h"
#include "dwarf/worker.h"

/* A unit, and its addresses in the plan. */
struct visit {
	size_t unit;
	size_t first;
	size_t count;
};

/* Set the first five, and zero the rest. */
struct plan {
	struct dwarf *dwarf;
	unsigned int threads;
	size_t first_unit;                   /* the addresses of earlier ones have their answers */
	bool is_first_pass;                  /* only that streams and surveys */
	struct dwarf_instalment *instalment; /* may be NULL */

	ARRAY(struct keyed) order; /* each covered address's unit and place in the request, by unit */
	ARRAY(uint64_t) addresses; /* in that order */
	ARRAY(struct visit) visits;
	ARRAY(size_t) task_starts; /* in `visits`, and then their count */
	struct info_stream stream;
	bool surveys; /* the tasks also look between the units, for some that .debug_aranges leaves out */

	/* For an instalment: the unit map's intervals by unit, and where those of each unit begin. */
	ARRAY(struct keyed) intervals;
	ARRAY(size_t) interval_starts;
};

must_check struct symv_error *plan_make(struct plan *plan, const elf_vaddr *addresses, size_t count);
void plan_release(struct plan *plan);

/* Exact if the units ascend and none lies between the two, and else a guess. */
static inline uint64_t unit_end(const struct dwarf *dwarf, size_t number)
{
	uint64_t start = dwarf->units.items[number].offset, size = dwarf->file->sizes[SECTION_INFO];
	uint64_t next = number + 1 < dwarf->units.count ? dwarf->units.items[number + 1].offset : size;
	return next > start ? next : start + size / dwarf->units.count;
}

/* Of the lookup as planned so far. */
uint64_t instalment_budget(const struct plan *plan);
/* Sets the instalment's end to what the budget allows. */
void instalment_choose(const struct plan *plan, uint64_t budget);
must_check bool instalment_order_intervals(struct plan *plan);
/* Gives the instalment a unit that has been read whole. */
must_check struct symv_error *instalment_add(const struct plan *plan, size_t number, const struct unit_table *table,
					     unsigned int thread);
