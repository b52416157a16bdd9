/* Every answer that some units have, for an index to store; and what getting answers costs. */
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

/* In bytes that a lookup could have read in the same time. Counted, not timed, so that decisions on it repeat. */
struct dwarf_effort {
	uint64_t inflated;
	uint64_t read;
	uint64_t full_read; /* what indexing every unit would add */
};

/* Of the lookups so far. */
struct dwarf_effort dwarf_effort(const struct dwarf *dwarf);

/* A run of units that a lookup reads whole, on its way. Every process numbers a file's units alike. */
struct dwarf_instalment {
	size_t first_unit;
	/* The effort to add, given that of the lookups up to the end of this one. NULL is no limit. */
	uint64_t (*budget)(struct dwarf_instalment *instalment, struct dwarf_effort effort);
	/* For each unit that answers for any address. `thread` is below the request's thread count. */
	struct symv_error *(*visit)(struct dwarf_instalment *instalment, size_t number, unsigned int thread,
				    const struct dwarf_whole_unit *unit);

	/* Set by the lookup. */
	size_t end_unit;
	bool is_last;
};

/* dwarf_name(), with an instalment or NULL. */
must_check struct symv_error *dwarf_name_with(struct dwarf *dwarf, const elf_vaddr *addresses, size_t count,
					      const struct naming_request *request, struct dwarf_instalment *instalment,
					      struct naming *ret);
