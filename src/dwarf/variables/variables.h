/*
 * Variables, which only sanitizers ask about, and seldom. variables.c finds them among the entries that entry.c reads.
 * locations.c says where one is, and type_size.c how large. Damage is a warning and fewer answers, as in dwarf_name().
 */
#pragma once

#include "base/containers/array.h"
#include "dwarf/dwarf.h"

struct dwarf_global {
	uint64_t address;
	uint64_t unit;  /* its offset in the main file */
	uint64_t entry; /* its offset in that unit, or in its split unit */
};

/* All zeros, until the first question about a global lists them all. */
struct dwarf_globals {
	ARRAY(struct dwarf_global) by_address;
	bool listed;
};

/* See symv_capture_visit_variables(). */
must_check struct symv_error *dwarf_visit_variables(struct dwarf *dwarf, struct dwarf_globals *globals,
						    elf_vaddr address, enum symv_variable_kind kind,
						    symv_variable_visitor *visit, void *context);
