#include "base/pages.h"
#include "stack/unwinder.h"

struct symv_error *unwinder_create(uint16_t elf_machine, struct unwinder **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	pages_populate(&(*ret)->rules, offsetof(struct rule_cache, pool));
	(*ret)->machine = machine_of(elf_machine);
	return NULL;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	if (!unwinder)
		return;
	source_functions_release(&unwinder->functions);
	interpreted_stack_release(&unwinder->interpreted);
	free(unwinder);
}

uint64_t unwinder_stack_pointer(const struct unwinder *unwinder, const struct user_state *user)
{
	const struct machine *machine = unwinder->machine;
	return machine && user ? machine_registers(machine, user).values[machine->stack_pointer] : 0;
}

static void walk(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	unwinder_walk(unwinder, view, sample);
	struct interpreted_thread thread;
	if (view->find_interpreter && view->find_interpreter(view, sample, &thread))
		unwinder_interleave(unwinder, &thread, sample);
}

void stack_complete(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	const struct user_state *user = sample->user;
	/* A 32-bit process is not unwound, so its chain is all that there is. */
	bool has_callers = sample->depth > sample_kernel_depth(sample) + 1;
	if (user && !user->is_for_chain && !(user->is_32_bit && has_callers))
		walk(unwinder, view, sample);
	else if (sample->has_raw_chain)
		unwinder_check_chain(unwinder, view, sample);
	sample->user = NULL;
	sample->has_raw_chain = false;
}
