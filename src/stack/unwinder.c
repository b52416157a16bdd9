#include "base/pages.h"
#include "stack/rule_cache.h"
#include "stack/step.h"

enum {
	/* The default of kernel.perf_event_max_stack, which counts kernel and user frames together. */
	KERNEL_CHAIN_LIMIT = 127
};

struct unwinder {
	struct rule_cache rules;
	struct frame frames[UNWIND_DEPTH_LIMIT];
};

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

static void mark_truncated(struct sample *sample, enum truncation why)
{
	sample->head.flags |= SAMPLE_TRUNCATED;
	sample->head.truncation = (uint8_t)why;
}

static uint32_t kernel_depth(const struct sample *sample)
{
	uint32_t depth = 0;
	while (depth < sample->depth && sample->frames[depth].kind != FRAME_USER)
		depth++;
	return depth;
}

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
	walk->stack = (struct stack_copy){ .start = walk->floor, .bytes = user->stack };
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
			rule_cache_find(&unwinder->rules, walk->space, walk_address(walk), walk->is_return);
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

void unwinder_unwind(struct unwinder *unwinder, struct unwind_space *space, struct sample *sample)
{
	const struct user_state *user = take_ptr(sample->user);
	struct walk walk = { .machine = unwinder->rules.machine, .space = space };
	uint32_t kernel_frames = kernel_depth(sample);
	if (!walk.machine || !begin_walk(&walk, user) || kernel_frames >= UNWIND_DEPTH_LIMIT) {
		mark_truncated(sample, TRUNCATION_UNSUPPORTED);
		return;
	}
	for (uint32_t i = 0; i < kernel_frames; i++)
		unwinder->frames[i] = sample->frames[i];
	sample->frames = unwinder->frames;
	sample->depth = kernel_frames;
	if (user->is_32_bit) {
		add_frame(unwinder, sample, walk_address(&walk), false);
		mark_truncated(sample, TRUNCATION_UNSUPPORTED);
	} else if (!walk_frames(unwinder, &walk, sample)) {
		mark_truncated(sample, walk.why_ended);
	}
}

/* A function that has made a call has a frame. Without one, the address is a pointer to a function or the like. */
static bool cannot_follow_call(struct unwinder *unwinder, struct unwind_space *space, uint64_t address)
{
	const struct rule *rule = rule_cache_find(&unwinder->rules, space, address, false);
	return rule->kind == RULE_STEP && rule->cfa.kind == RECOVER_REGISTER &&
	       rule->cfa.source == unwinder->rules.machine->stack_pointer && rule->cfa.operand <= WORD_SIZE;
}

void unwinder_check_chain(struct unwinder *unwinder, struct unwind_space *space, struct sample *sample)
{
	uint32_t first = kernel_depth(sample);
	if (!unwinder->rules.machine || first == sample->depth)
		return;
	uint32_t whole_depth = sample->depth;
	bool broken = false;
	enum rule_kind last_mapped = RULE_UNMAPPED;
	for (uint32_t i = first; i < sample->depth; i++) {
		if (broken && cannot_follow_call(unwinder, space, sample->frames[i].value)) {
			sample->depth = i;
			break;
		}
		const struct rule *rule = rule_cache_find(&unwinder->rules, space, sample->frames[i].value,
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
		mark_truncated(sample, TRUNCATION_NO_FRAME_POINTERS);
	else if (last_mapped != RULE_OUTERMOST && whole_depth == KERNEL_CHAIN_LIMIT)
		mark_truncated(sample, TRUNCATION_DEPTH_LIMIT);
	else if (last_mapped == RULE_STEP || last_mapped == RULE_UNCOVERED || last_mapped == RULE_GENERATED)
		mark_truncated(sample, TRUNCATION_UNKNOWN);
}
