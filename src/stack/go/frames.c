#include "stack/go/frames.h"

#include "elf/go_table.h"

enum {
	FRAME_SIZE_LIMIT = 1 << 30,
	VALUE_TABLE_SIZE_LIMIT = 1 << 20,
};

enum go_function_flags {
	GO_FIRST_FUNCTION = 1 << 0,
	GO_SWITCHES_STACKS = 1 << 1,
};

static bool is_in_file(const struct elf *elf)
{
	return elf_section_named(elf, ".go.buildinfo") || elf_section_named(elf, ".gopclntab");
}

static bool needs_section(const struct elf_section *section)
{
	static const char *const names[] = {
		".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro", ".go.module", ".noptrdata", ".rela.dyn", ".rela"
	};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(section->name, names[i]) == 0)
			return true;
	}
	return false;
}

static void *open_table(const struct elf *elf)
{
	struct go_table *go = calloc(1, sizeof(*go));
	if (go)
		go_table_of(elf, go);
	return go;
}

/* Negative if it is unknown. */
static int32_t frame_size_at(const struct go_table *go, const struct go_function *function, elf_vaddr address)
{
	struct go_values sizes = go_values_at(go, function->frame_sizes);
	while (cursor_offset(&sizes.encoded) < VALUE_TABLE_SIZE_LIMIT && go_values_next(&sizes)) {
		if (address.value - function->start.value < sizes.end)
			return sizes.value < FRAME_SIZE_LIMIT ? sizes.value : -1;
	}
	return -1;
}

static void make_rule(const struct machine *machine, int32_t frame_size, struct rule *ret)
{
	bool pushes_return = !machine_has_link_register(machine);
	rule_begin_step(ret, machine, frame_size + (pushes_return ? WORD_SIZE : 0));
	int32_t return_slot = pushes_return ? -WORD_SIZE : -frame_size;
	if (pushes_return || frame_size)
		rule_add_saved(ret, machine->return_address, return_slot);
	if (frame_size) {
		rule_add_saved(ret, machine->frame_pointer, return_slot - WORD_SIZE);
		ret->flags = RULE_FRAME_RECORD;
	}
}

static bool find_rule(const void *opened, const struct machine *machine, elf_vaddr address, struct rule *ret)
{
	const struct go_table *go = opened;
	struct go_function function;
	if (!go_function_at(go, address, &function))
		return false;
	if (function.flags & GO_FIRST_FUNCTION) {
		*ret = (struct rule){ .kind = RULE_OUTERMOST };
		return true;
	}
	int32_t frame_size = frame_size_at(go, &function, address);
	if (function.flags & GO_SWITCHES_STACKS || frame_size < 0)
		return false;
	make_rule(machine, frame_size, ret);
	return true;
}

const struct runtime go_runtime = {
	.is_in_file = is_in_file,
	.needs_section = needs_section,
	.open = open_table,
	.find_rule = find_rule,
};
