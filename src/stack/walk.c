#include "stack/step.h"
#include "stack/unwinder.h"

static bool begin_walk(struct walk *walk, const struct user_state *user)
{
	const struct machine *machine = walk->machine;
	const uint64_t *value = user->registers;
	for (uint64_t mask = user->register_mask; mask; mask &= mask - 1, value++) {
		int number = __builtin_ctzll(mask);
		if (machine->perf_mask >> number & 1)
			register_set(&walk->registers, machine->from_perf[number], *value);
	}
	uint64_t address;
	if (!register_get(&walk->registers, machine->stack_pointer, &walk->floor))
		return false;
	walk->stack = (struct stack_memory){ .start = walk->floor, .copy = user->stack, .view = walk->view };
	return register_get(&walk->registers, machine->program_counter, &address);
}

static void add_frame(struct unwinder *unwinder, struct sample *sample, uint64_t address, bool is_return)
{
	unwinder->frames[sample->depth++] = frame_at(FRAME_USER, address, is_return);
}

static bool step(struct walk *walk, const struct rule *rule)
{
	switch (rule->kind) {
	case RULE_STEP:
		return step_by_rule(walk, rule);
	case RULE_GENERATED:
	case RULE_NO_TABLES:
	case RULE_UNCOVERED:
		return step_by_frame_pointer(walk, rule->kind == RULE_GENERATED);
	case RULE_MISSING_FILE:
		return walk_end(walk, TRUNCATION_NO_FILE);
	case RULE_UNMAPPED:
		return walk_end(walk, TRUNCATION_UNKNOWN);
	default:
		return walk_end(walk, TRUNCATION_CORRUPT);
	}
}

static bool is_first_function(const struct walk *walk, const struct rule *rule)
{
	uint64_t result;
	if (rule->flags & RULE_AFTER_CLONE && register_get(&walk->registers, RESULT_REGISTER, &result))
		return result == 0;
	return rule->kind == RULE_OUTERMOST;
}

/* Whether it reaches the thread's first function. */
static bool walk_frames(struct unwinder *unwinder, struct walk *walk, struct sample *sample)
{
	for (bool first = true; sample->depth < UNWIND_DEPTH_LIMIT; first = false) {
		const struct rule *rule =
			rule_cache_find(&unwinder->rules, walk->view, walk_address(walk), walk->is_return);
		if (rule->kind == RULE_UNMAPPED && !first)
			return walk_end(walk, TRUNCATION_CORRUPT);
		/* A handler returns to the first instruction of the trampoline, which no call precedes. */
		add_frame(unwinder, sample, walk_address(walk), walk->is_return && !(rule->flags & RULE_SIGNAL_FRAME));
		if (is_first_function(walk, rule))
			return true;
		if (!step(walk, rule))
			return false;
	}
	return walk_end(walk, TRUNCATION_DEPTH_LIMIT);
}

void unwinder_walk(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	const struct user_state *user = take_ptr(sample->user);
	struct walk walk = { .machine = unwinder->rules.machine, .view = view };
	uint32_t kernel_frames = sample_kernel_depth(sample);
	if (!walk.machine || !begin_walk(&walk, user) || kernel_frames >= UNWIND_DEPTH_LIMIT) {
		sample_mark_truncated(sample, TRUNCATION_UNSUPPORTED);
		return;
	}
	for (uint32_t i = 0; i < kernel_frames; i++)
		unwinder->frames[i] = sample->frames[i];
	sample->frames = unwinder->frames;
	sample->depth = kernel_frames;
	if (user->is_32_bit) {
		add_frame(unwinder, sample, walk_address(&walk), false);
		sample_mark_truncated(sample, TRUNCATION_UNSUPPORTED);
	} else if (!walk_frames(unwinder, &walk, sample)) {
		sample_mark_truncated(sample, walk.why_ended);
	}
}
