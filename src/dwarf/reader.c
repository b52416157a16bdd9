#include "dwarf/worker.h"

enum {
	/* Below it are the tombstones of discarded code, which nothing tells from code that really is there. */
	FIRST_LIVE_ADDRESS = 2
};

struct symv_error *dwarf_create(struct elf *elf, const struct dwarf_options *options, struct dwarf **ret)
{
	*ret = NULL;
	if (!elf_section_has_bytes(elf_section_named(elf, ".debug_info")))
		return NULL;
	auto_free struct dwarf *dwarf = calloc(1, sizeof(*dwarf));
	if (!dwarf)
		return error_no_memory();
	dwarf->elf = elf;
	dwarf->keeps_discarded_offsets = elf_keeps_discarded_offsets(elf);
	dwarf->full_allowance = BASE_ALLOWANCE;
	dwarf->options = *options;
	dwarf->options.name = strdup(options->name ? options->name : elf->name);
	if (!dwarf->options.name)
		return error_no_memory();
	*ret = take_ptr(dwarf);
	return NULL;
}

void dwarf_destroy(struct dwarf *dwarf)
{
	if (!dwarf)
		return;
	for (size_t i = 0; i < dwarf->workers.count; i++)
		worker_destroy(dwarf->workers.items[i]);
	for (size_t i = 0; i < dwarf->units.count; i++) {
		struct code_unit *unit = &dwarf->units.items[i];
		if (unit->whole)
			unit_table_release(unit->whole);
		free(unit->whole);
		debug_file_destroy(unit->split.file);
	}
	debug_file_destroy(dwarf->file);
	debug_file_destroy(dwarf->supplement.file);
	debug_file_destroy(dwarf->package.file);
	symv_error_destroy(dwarf->losses.first);
	free(dwarf->workers.items);
	free(dwarf->units.items);
	free(dwarf->unit_map.items);
	free(dwarf->code.items);
	map_release(&dwarf->callees);
	function_symbols_release(&dwarf->functions);
	free((char *)dwarf->options.name);
	free(dwarf);
}

static struct symv_error *find_code(struct dwarf *dwarf)
{
	auto_array interval_array sections = { 0 };
	for (size_t i = 0; i < dwarf->elf->section_count; i++) {
		const struct elf_section *section = &dwarf->elf->sections[i];
		struct interval range = { MAX(section->address, FIRST_LIVE_ADDRESS), section->address + section->size };
		if ((section->flags & SHF_ALLOC) && (section->flags & SHF_EXECINSTR) && !array_append(&sections, range))
			return error_no_memory();
	}
	scoped(flattener_release) struct flattener flattener = { 0 };
	dwarf->code.count = 0;
	return intervals_flatten(&flattener, sections.items, sections.count, &dwarf->code) ? NULL : error_no_memory();
}

struct symv_error *dwarf_list_functions(struct dwarf *dwarf)
{
	hold_lock(&dwarf->link_lock);
	if (!dwarf->functions_listed)
		TRY(function_symbols_read(dwarf->elf, &dwarf->functions));
	dwarf->functions_listed = true;
	return NULL;
}

bool is_discarded(const struct dwarf *dwarf, struct interval range)
{
	if (!dwarf->keeps_discarded_offsets || range.start >= range.end)
		return false;
	return !is_code(dwarf, range.start) || !is_code(dwarf, range.end - 1) ||
	       function_symbols_straddle(&dwarf->functions, range.end);
}

void dwarf_allow_for(struct dwarf *dwarf, const struct debug_file *file)
{
	int64_t more = 0;
	for (size_t i = 0; i < SECTION_COUNT; i++)
		more += (int64_t)file->sizes[i] * ALLOWANCE_PER_BYTE;
	dwarf->full_allowance += more;
	dwarf->allowance += more;
}

static struct symv_error *load(struct dwarf *dwarf)
{
	TRY(find_code(dwarf));
	if (dwarf->keeps_discarded_offsets)
		TRY(dwarf_list_functions(dwarf));
	TRY(debug_file_create(dwarf->elf, false, &dwarf->losses, &dwarf->file));
	dwarf_allow_for(dwarf, dwarf->file);
	struct symv_error *err = debug_file_load(dwarf->file, 1U << SECTION_ARANGES, 1) ?: map_listed_units(dwarf);
	if (err) {
		debug_file_destroy(take_ptr(dwarf->file));
		dwarf->units.count = 0;
	}
	return err;
}

struct symv_error *dwarf_add_workers(struct dwarf *dwarf, size_t count)
{
	while (dwarf->workers.count < count) {
		auto_free struct worker *worker = calloc(1, sizeof(*worker));
		if (!worker || !array_reserve(&dwarf->workers, count))
			return error_no_memory();
		worker->dwarf = dwarf;
		dwarf->workers.items[dwarf->workers.count++] = take_ptr(worker);
	}
	return NULL;
}

struct symv_error *dwarf_begin_call(struct dwarf *dwarf)
{
	dwarf->allowance = dwarf->full_allowance;
	TRY(dwarf_add_workers(dwarf, 1));
	return dwarf->file ? NULL : load(dwarf);
}

struct symv_error *dwarf_prepare(struct dwarf *dwarf, unsigned int threads)
{
	TRY(dwarf_begin_call(dwarf));
	return debug_file_load(dwarf->file, ALL_SECTIONS, threads);
}

void dwarf_report_loss(struct dwarf *dwarf)
{
	auto_error struct symv_error *loss = take_ptr(dwarf->losses.first);
	if (loss)
		notice_warn(dwarf->options.notices, "%s; some lines and inlined functions are left out",
			    symv_error_message(loss));
}

bool dwarf_is_intact(const struct dwarf *dwarf)
{
	return !dwarf->losses.any;
}
