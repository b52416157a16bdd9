#include "record/sources/deep/reach.h"

#include "base/scope.h"
#include "record/sources/deep/stacks.h"

void stack_reach_begin(struct stack_reach *reach, uint32_t copied_bytes, uint32_t frequency)
{
	reach->is_open = true;
	reach->deep = frequency ? deep_stacks_create(copied_bytes) : NULL;
}

void stack_reach_release(struct stack_reach *reach)
{
	deep_stacks_destroy(take_ptr(reach->deep));
}

void stack_reach_plan(const struct stack_reach *reach, struct ring_source *sources, size_t count)
{
	for (struct ring_source *source = sources; reach->is_open && source < sources + count; source++) {
		const struct perf_event_attr *attr = &source->attr;
		/* Copying more is too slow for an event that nothing keeps to a frequency. */
		if (!ring_source_copies_at_frequency(source))
			continue;
		if (reach->deep && (attr->exclude_kernel || !deep_stacks_would_hide_samples(reach->deep)))
			source->program = deep_stacks_program(reach->deep);
		source->has_spares = !source->program || !attr->exclude_kernel;
	}
}

void stack_reach_take_sample(struct stack_reach *reach, const struct ring_source *source, struct queued_sample *queued)
{
	queued->deep = ring_source_runs_program(source) ? reach->deep : NULL;
	queued->reach = source->has_spares && !source->program ? reach : NULL;
	reach->has_program_in_kernel |= ring_source_runs_program(source) && source->has_spares;
}

void stack_reach_note_loss(struct stack_reach *reach)
{
	if (reach->has_grown)
		reach->is_overloaded = true;
}

void stack_reach_note_end(struct stack_reach *reach, enum truncation why)
{
	if (why == TRUNCATION_STACK_BYTES)
		reach->lacked_bytes = true;
	else if (why == TRUNCATION_FELL_BEHIND)
		reach->is_overloaded = true;
}

void stack_reach_adjust(struct stack_reach *reach, struct ring_set *set)
{
	bool hides_samples = reach->has_program_in_kernel && deep_stacks_would_hide_samples(reach->deep);
	reach->has_program_in_kernel = false;
	reach->has_grown = reach->lacked_bytes && !reach->is_overloaded;
	for (size_t i = 0; i < set->sources.count; i++) {
		const struct ring_source *source = &set->sources.items[i];
		bool uses_spares = source->program ? source->uses_spares || hides_samples : reach->has_grown;
		if (source->has_spares && uses_spares != source->uses_spares)
			ring_set_use_spares(set, i, uses_spares);
	}
}
