#include "base/pages.h"
#include "stack/unwinder.h"

struct symv_error *unwinder_create(uint16_t elf_machine, struct unwinder **ret)
{
	*ret = calloc(1, sizeof(**ret));
	if (!*ret)
		return error_no_memory();
	pages_populate(&(*ret)->rules, offsetof(struct rule_cache, pool));
	(*ret)->rules.machine = machine_of(elf_machine);
	return NULL;
}

void unwinder_destroy(struct unwinder *unwinder)
{
	free(unwinder);
}

void stack_complete(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	if (sample->user)
		unwinder_walk(unwinder, view, sample);
	else if (sample->has_raw_chain)
		unwinder_check_chain(unwinder, view, sample);
	sample->has_raw_chain = false;
}
