/* The state that the parts of the reader share. */
#pragma once

#include "base/containers/intern.h"
#include "base/containers/map.h"
#include "dwarf/dwarf.h"
#include "dwarf/files/file.h"
#include "dwarf/intervals.h"
#include "elf/function_symbols.h"

enum {
	BASE_ALLOWANCE = 64 << 20,
	ALLOWANCE_PER_BYTE = 32,
};

/* A file that is looked for once. */
struct linked_file {
	struct debug_file *file;
	atomic_bool sought;
};

/* A unit that has code. One thread at a time works on it. */
struct code_unit {
	uint64_t offset;
	struct unit_table *whole; /* kept once the unit has been asked for often */
	struct linked_file split;
	uint32_t visits;
	bool has_callees; /* its calls have been read */
};

struct worker;

struct dwarf {
	struct elf *elf;
	struct dwarf_options options;
	struct loss_log losses;
	struct debug_file *file; /* NULL before the first lookup */
	interval_array code;     /* the executable sections */

	ARRAY(struct code_unit) units;
	interval_array unit_map;
	bool all_units_mapped; /* also those that .debug_aranges leaves out */
	atomic_size_t kept_bytes;
	unsigned int streamed_lookups;
	uint64_t streamed_bytes;
	/* Any number of units can share one table, so a call may read only so many bytes. No compiler comes near. */
	_Atomic int64_t allowance;
	int64_t full_allowance;

	pthread_mutex_t link_lock;
	struct linked_file supplement;
	struct linked_file package;

	bool keeps_discarded_offsets;
	bool functions_listed; /* under link_lock */
	struct function_symbols functions;

	struct map callees; /* from a return address to a name, or to NULL */
	ARRAY(struct worker *) workers;
};

/* A linker leaves the ranges of what it discards at zero or at a tombstone; but see is_discarded(). */
static inline bool is_code(const struct dwarf *dwarf, uint64_t address)
{
	size_t index = intervals_seek(dwarf->code.items, dwarf->code.count, address);
	return index < dwarf->code.count && dwarf->code.items[index].start <= address;
}

/*
 * Gold, and lld before 11, relocate a section that they discard as if it were at zero, so code far into a large one
 * seems to lie in live code. Only the symbol table tells the two apart. The range must end with a function.
 */
bool is_discarded(const struct dwarf *dwarf, struct interval range);
/* Fills `functions`, which a file that keeps discarded offsets has from the start. */
must_check struct symv_error *dwarf_list_functions(struct dwarf *dwarf);

/* The first call maps the units in .debug_aranges. */
must_check struct symv_error *dwarf_begin_call(struct dwarf *dwarf);
/* Begins a call, and loads every section. */
must_check struct symv_error *dwarf_prepare(struct dwarf *dwarf, unsigned int threads);
must_check struct symv_error *dwarf_add_workers(struct dwarf *dwarf, size_t count);
/* Raises the allowance for a file that has been loaded. */
void dwarf_allow_for(struct dwarf *dwarf, const struct debug_file *file);
/* Gives the one warning, if there is a loss that has not had it. */
void dwarf_report_loss(struct dwarf *dwarf);

must_check struct symv_error *map_listed_units(struct dwarf *dwarf);
/* Listed units keep their addresses, so no answer depends on whether this has happened. */
must_check struct symv_error *map_all_units(struct dwarf *dwarf);
/* Whether map_all_units() might add a unit between two offsets. `listed` is the first that is listed there. */
bool has_unlisted_code(struct worker *worker, uint64_t start, uint64_t end, size_t listed);
/* Begins a call about one address. Gives NULL if no unit has it. */
must_check struct symv_error *dwarf_unit_at(struct dwarf *dwarf, elf_vaddr address, struct code_unit **ret);
