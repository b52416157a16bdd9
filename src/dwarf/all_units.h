/* Every answer that the debug information has, for an index to store; and what getting answers costs. */
#pragma once

#include "dwarf/dwarf.h"
#include "dwarf/place.h"

/* Addresses that share one answer. */
struct dwarf_stretch {
	uint64_t start;
	uint64_t end;
	struct dwarf_place place;
};

/* The arrays last for the call, and their strings as long as the reader. */
struct dwarf_whole_unit {
	const struct dwarf_scope *scopes;
	size_t scope_count;
	const struct dwarf_stretch *stretches; /* ascending, and disjoint from those of all units */
	size_t stretch_count;
};

/* `number` is below the unit count, and `thread` below the thread count. */
typedef struct symv_error *dwarf_unit_visitor(void *context, size_t number, unsigned int thread,
					      const struct dwarf_whole_unit *unit);

must_check struct symv_error *dwarf_count_units(struct dwarf *dwarf, unsigned int threads, size_t *ret);
/* Visits, on several threads, each unit that answers for any address. */
must_check struct symv_error *dwarf_read_all_units(struct dwarf *dwarf, unsigned int threads, dwarf_unit_visitor *visit,
						   void *context);

/* In bytes that a lookup could have read in the same time. Counted, not timed, so that decisions on it repeat. */
struct dwarf_effort {
	uint64_t inflated;  /* by the first lookup */
	uint64_t read;      /* by the lookups so far */
	uint64_t full_read; /* what reading every unit would add */
};

struct dwarf_effort dwarf_effort(const struct dwarf *dwarf);
