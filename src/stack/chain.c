#include "stack/unwinder.h"

enum {
	/* The default of kernel.perf_event_max_stack, which counts kernel and user frames together. */
	KERNEL_CHAIN_LIMIT = 127
};

/* A function that has made a call has a frame. Without one, the address is a pointer to a function or the like. */
static bool cannot_follow_call(struct unwinder *unwinder, struct process_view *view, uint64_t address)
{
	const struct rule *rule = rule_cache_find(&unwinder->rules, view, address, false);
	return rule->kind == RULE_STEP && rule->cfa.kind == RECOVER_REGISTER &&
	       rule->cfa.source == unwinder->rules.machine->stack_pointer && rule->cfa.operand <= WORD_SIZE;
}

void unwinder_check_chain(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	uint32_t first = sample_kernel_depth(sample);
	if (!unwinder->rules.machine || first == sample->depth)
		return;
	uint32_t whole_depth = sample->depth;
	bool broken = false;
	enum rule_kind last_mapped = RULE_UNMAPPED;
	for (uint32_t i = first; i < sample->depth; i++) {
		if (broken && cannot_follow_call(unwinder, view, sample->frames[i].value)) {
			sample->depth = i;
			break;
		}
		const struct rule *rule = rule_cache_find(&unwinder->rules, view, sample->frames[i].value,
							  frame_is_return(sample->frames[i]));
		if (rule->kind == RULE_UNMAPPED && broken)
			sample->depth = i;
		else if (rule->kind == RULE_OUTERMOST)
			sample->depth = i + 1;
		broken |= rule->kind == RULE_STEP && !(rule->flags & RULE_FRAME_RECORD);
		if (rule->kind != RULE_UNMAPPED)
			last_mapped = rule->kind;
	}
	if (broken)
		sample_mark_truncated(sample, TRUNCATION_NO_FRAME_POINTERS);
	else if (last_mapped != RULE_OUTERMOST && whole_depth == KERNEL_CHAIN_LIMIT)
		sample_mark_truncated(sample, TRUNCATION_DEPTH_LIMIT);
	else if (last_mapped == RULE_STEP || last_mapped == RULE_UNCOVERED || last_mapped == RULE_GENERATED)
		sample_mark_truncated(sample, TRUNCATION_UNKNOWN);
}
