/* Debug information, and building an index from it. A second part stands for a dwz, dwo or dwp file. */
#include "dwarf/variables/variables.h"
#include "harness.h"
#include "symbols/index/index.h"

static struct symv_error *find_linked(void *context, const struct dwarf_wanted *wanted, struct elf **ret)
{
	*ret = context && dwarf_is_wanted(wanted, context) ? elf_ref(context) : NULL;
	return NULL;
}

static struct elf *open_part(struct span *rest)
{
	auto_blob struct blob *blob = fuzz_blob(fuzz_next_part(rest));
	struct elf *elf;
	return succeeded(elf_create(blob, "input", &elf)) ? elf : NULL;
}

static void read_variable(void *context, const struct symv_variable *variable)
{
	*(size_t *)context +=
		strlen(variable->name ?: "") + strlen(variable->function ?: "") + strlen(variable->file ?: "");
}

static void visit_variables(struct dwarf *dwarf, elf_vaddr address)
{
	struct dwarf_globals globals = { 0 };
	size_t length = 0;
	succeeded(dwarf_visit_variables(dwarf, &globals, address, SYMV_VARIABLES_LOCAL, read_variable, &length));
	succeeded(dwarf_visit_variables(dwarf, &globals, address, SYMV_VARIABLES_GLOBAL, read_variable, &length));
	if (globals.by_address.count)
		succeeded(dwarf_visit_variables(dwarf, &globals, (elf_vaddr){ globals.by_address.items[0].address },
						SYMV_VARIABLES_GLOBAL, read_variable, &length));
	free(globals.by_address.items);
}

void fuzz_one(struct span input)
{
	auto_elf struct elf *elf = open_part(&input);
	auto_elf struct elf *linked = open_part(&input);
	auto_dwarf struct dwarf *dwarf = NULL;
	const struct dwarf_options options = { "input", .find = find_linked, .context = linked };
	if (!elf || !succeeded(dwarf_create(elf, &options, &dwarf)) || !dwarf)
		return;
	scoped(arena_release) struct arena arena = { 0 };
	elf_vaddr addresses[FUZZ_ADDRESSES];
	size_t count = fuzz_addresses(elf, addresses);
	/* A unit is streamed at first, and tabulated once it is asked for again. */
	for (int round = 0; round < 3; round++) {
		struct naming namings[FUZZ_ADDRESSES] = { 0 };
		const struct naming_request request = { true, round != 1, 1, &arena };
		if (succeeded(dwarf_name(dwarf, addresses, count, &request, namings)))
			fuzz_read_namings(namings, count);
	}
	if (count)
		visit_variables(dwarf, addresses[count / 2]);
	auto_blob struct blob *index = NULL;
	succeeded(index_build(dwarf, &(range_list){ 0 }, &(struct digest){ 0 }, 1, &index));
}
