/* Which function a call is meant for, as optimizing compilers note it. Few units are asked, so each is read whole. */
#include "dwarf/files/links.h"
#include "dwarf/worker.h"

/* Folded functions have their calls at the same addresses, to callees that may differ. */
static bool note_callee(struct dwarf *dwarf, uint64_t return_address, const char *callee)
{
	uint64_t known = map_get(&dwarf->callees, return_address);
	bool agrees = known == MAP_ABSENT || (known && callee && strcmp((const char *)(uintptr_t)known, callee) == 0);
	return map_put(&dwarf->callees, return_address, agrees ? (uintptr_t)callee : 0);
}

static struct symv_error *read_entries(struct worker *worker, const struct unit *unit)
{
	struct cursor c = unit_cursor(unit, unit->children_offset);
	while (cursor_remaining(&c)) {
		uint64_t code = cursor_uleb(&c), address;
		if (code == 0)
			continue;
		const struct abbrev *abbrev = abbrev_find(unit->abbrevs, code);
		if (!abbrev)
			return damage("an entry with an unknown abbreviation");
		struct die die;
		die_read_attributes(&c, unit->abbrevs, abbrev, &die);
		if (!abbrev->is_call_site || cursor_failed(&c) || !die_has(&die, SLOT_LOW_PC) ||
		    !unit_address(unit, die.values[SLOT_LOW_PC], &address))
			continue;
		struct function_name callee;
		TRY(origins_name(&worker->origins, unit, &die, &callee));
		if (!note_callee(worker->dwarf, address, callee.name))
			return error_no_memory();
	}
	return NULL;
}

static struct symv_error *read_unit(struct worker *worker, struct code_unit *code_unit)
{
	struct unit unit, split = { 0 };
	TRY(unit_open(worker->dwarf, worker->dwarf->file, code_unit->offset, UNIT_ALL_ENTRIES, &worker->abbrevs,
		      &unit));
	if (die_has(&unit.root, SLOT_SPLIT_NAME))
		TRY(open_split_unit(&unit, &code_unit->split, &worker->split_abbrevs, &split));
	return read_entries(worker, split.file ? &split : &unit);
}

struct symv_error *dwarf_callee(struct dwarf *dwarf, elf_vaddr call, const char **ret)
{
	*ret = NULL;
	struct code_unit *unit;
	TRY(dwarf_unit_at(dwarf, call, &unit));
	if (!unit)
		return NULL;
	if (!unit->has_callees) {
		unit->has_callees = true;
		TRY(note_unit_damage(dwarf, unit->offset, read_unit(dwarf->workers.items[0], unit)));
		dwarf_report_loss(dwarf);
	}
	uint64_t known = map_get(&dwarf->callees, call.value + 1);
	*ret = known == MAP_ABSENT ? NULL : (const char *)(uintptr_t)known;
	return NULL;
}
