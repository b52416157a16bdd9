#include "stack/go/frames.h"

#include "stack/go/callers.h"
#include "stack/stubs.h"

enum {
	/* No function has left its stack this early, and every prologue is over. */
	PROLOGUE_SIZE = 16,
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
	static const char *const names[] = { ".gopclntab",   ".data.rel.ro.gopclntab",
					     ".data.rel.ro", ".go.module",
					     ".noptrdata",   ".rela.dyn",
					     ".rela",        ".text" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strcmp(section->name, names[i]) == 0)
			return true;
	}
	return false;
}

static void *open_program(const struct elf *elf)
{
	return go_program_open(elf);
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

/* False for a function that leaves its stack for good. */
static bool make_switch_rule(const struct go_table *go, const struct machine *machine,
			     const struct go_function *function, bool is_return, struct rule *ret)
{
	/* The goroutine has been put aside, and may be running elsewhere: this is where the system stack begins. */
	if (go_function_is(go, function, "runtime.mcall")) {
		if (is_return)
			*ret = (struct rule){ .kind = RULE_OUTERMOST };
		return is_return;
	}
	bool has_frame = go_has_frame(go, function);
	if (!has_frame && !go_function_is(go, function, "runtime.systemstack") &&
	    !go_function_is(go, function, "runtime.asmcgocall") && !go_function_is(go, function, "runtime.morestack"))
		return false;
	rule_begin_step(ret, machine, 0);
	ret->kind = RULE_SWITCHES_STACK;
	ret->flags = has_frame ? RULE_FRAME_RECORD : 0;
	return true;
}

/* Without cgo, a signal handler returns to the first instruction of the runtime's own trampoline. */
static bool begins_signal_return(const struct go_table *go, elf_vaddr address)
{
	struct go_function function;
	return go_function_at(go, address, &function) && function.start.value == address.value &&
	       (go_function_is(go, &function, "runtime.sigreturn") ||
		go_function_is(go, &function, "runtime.sigreturn__sigaction"));
}

static bool find_rule(const void *opened, const struct machine *machine, elf_vaddr address, bool is_return,
		      struct rule *ret)
{
	const struct go_table *go = &((const struct go_program *)opened)->table;
	bool is_x86 = machine->elf_machine == EM_X86_64;
	if (is_x86 && begins_signal_return(go, (elf_vaddr){ address.value + is_return })) {
		stub_rule_for_x86_signal_frame(machine, ret);
		return true;
	}
	struct go_function function;
	if (!go_function_at(go, address, &function))
		return false;
	if (function.flags & GO_FIRST_FUNCTION && !(is_x86 && go_function_is(go, &function, "runtime.sigtramp"))) {
		*ret = (struct rule){ .kind = RULE_OUTERMOST };
		return true;
	}
	int32_t frame_size = go_frame_size(go, &function, address);
	if (frame_size < 0)
		return false;
	bool is_on_own_stack = !(function.flags & GO_SWITCHES_STACKS) ||
			       (!is_return && address.value - function.start.value < PROLOGUE_SIZE &&
				!go_function_is(go, &function, "gogo")) ||
			       (frame_size == 0 && go_has_frame(go, &function));
	if (!is_on_own_stack)
		return make_switch_rule(go, machine, &function, is_return, ret);
	make_rule(machine, frame_size, ret);
	if (is_x86 && (go_function_is(go, &function, "runtime.sigpanic") ||
		       go_function_is(go, &function, "runtime.asyncPreempt")))
		ret->flags |= RULE_INJECTED;
	return true;
}

const struct runtime go_runtime = {
	.is_in_file = is_in_file,
	.needs_section = needs_section,
	.open = open_program,
	.find_rule = find_rule,
	.find_hidden_callers = go_find_hidden_callers,
};
