#include <elf.h>

#include "stack/step.h"
#include "stack/tables.h"
#include "stack/unwinder.h"

enum {
	/* makecontext() puts its link above the arguments that it passes on the stack. */
	CONTEXT_ARGUMENTS_SIZE = 256,
	X86_RBX = 3,
	X86_UNSAMPLED_REGISTERS = 0xf000, /* ds, es, fs and gs */
	LEAST_PAGE_SIZE = 4096,
	LARGEST_PLAUSIBLE_STACK = 1 << 20,
	/* The rest of a record takes its room from the 65,528 bytes. */
	LARGEST_COPY_AT_LEAST = 60000,
};

static bool begin_walk(struct walk *walk, const struct user_state *user)
{
	const struct machine *machine = walk->machine;
	walk->registers = machine_registers(machine, user);
	uint64_t address;
	if (!register_get(&walk->registers, machine->stack_pointer, &walk->floor))
		return false;
	register_get(&walk->registers, machine->frame_pointer, &walk->first_record);
	walk->stack = (struct stack_memory){ .start = walk->floor, .copy = user->stack, .view = walk->view };
	return register_get(&walk->registers, machine->program_counter, &address);
}

static bool add_frame(struct unwinder *unwinder, const struct walk *walk, struct sample *sample, uint64_t address,
		      bool is_return)
{
	if (sample->depth == UNWIND_DEPTH_LIMIT)
		return false;
	unwinder->stack_pointers[sample->depth] = walk->floor;
	unwinder->frames[sample->depth++] = frame_at(FRAME_USER, address, is_return);
	return true;
}

static bool is_first_function(const struct walk *walk, const struct rule *rule)
{
	uint64_t value;
	if (rule->flags & RULE_AFTER_CLONE && register_get(&walk->registers, RESULT_REGISTER, &value))
		return value == 0;
	if (rule->flags & RULE_CONTEXT_START && register_get(&walk->registers, X86_RBX, &value))
		return value - walk->floor < CONTEXT_ARGUMENTS_SIZE;
	return rule->kind == RULE_OUTERMOST;
}

/* The frame pointer leads back to the stack that was left, but perhaps past the callers that are nearest. */
static bool step_over_switch(struct unwinder *unwinder, struct walk *walk, struct sample *sample, bool has_record)
{
	uint64_t address = walk_address(walk) - walk->is_return;
	struct stack_switch at = {
		.frames = sample->frames,
		.depth = sample->depth,
		.stack = &walk->stack,
		.stack_pointer = walk->floor,
		.frame_pointer = walk->registers.values[walk->machine->frame_pointer],
	};
	if (!step_by_record(walk))
		return walk_end(walk, TRUNCATION_OTHER_STACK);
	if (has_record)
		return true;
	at.next_return_address = walk_address(walk);
	struct code_place place = walk->view->find_code(walk->view, address);
	enum hidden_callers found = unwind_tables_find_hidden_callers(place.tables, place.offset, address, &at);
	walk->is_whole = found == HIDDEN_CALLERS_NONE;
	if (found != HIDDEN_CALLERS_FOUND)
		return walk_end(walk, TRUNCATION_OTHER_STACK);
	for (size_t i = 0; i < at.hidden_count; i++)
		add_frame(unwinder, walk, sample, at.hidden[i], true);
	return true;
}

/* Of a blocked thread, /proc gives only the stack pointer, so the first frame that is found by another needs measuring.
 */
static void supply_frame_pointer(struct walk *walk, const struct rule *rule)
{
	const struct machine *machine = walk->machine;
	uint64_t size;
	if (likely(walk->registers.known >> machine->frame_pointer & 1) || walk->stack.missed ||
	    machine->elf_machine != EM_X86_64 || rule->cfa.kind != RECOVER_REGISTER ||
	    rule->cfa.source != machine->frame_pointer)
		return;
	if (infer_frame_size(walk->view, walk_address(walk), walk->is_return, &size))
		register_set(&walk->registers, machine->frame_pointer, walk->floor + size);
}

static bool step(struct unwinder *unwinder, struct walk *walk, struct sample *sample, const struct rule *rule,
		 struct inferred inferred)
{
	switch (rule->kind) {
	case RULE_STEP:
		supply_frame_pointer(walk, rule);
		return step_by_rule(walk, rule);
	case RULE_SWITCHES_STACK:
		return step_over_switch(unwinder, walk, sample, rule->flags & RULE_FRAME_RECORD);
	case RULE_GENERATED:
	case RULE_NO_TABLES:
	case RULE_UNCOVERED:
		return step_without_table(walk, inferred, rule->kind == RULE_GENERATED);
	case RULE_MISSING_FILE:
		return walk_end(walk, TRUNCATION_NO_FILE);
	case RULE_UNMAPPED:
		return walk->knows_all_code ? step_from_no_code(walk) : walk_end(walk, TRUNCATION_NO_MAPPING);
	default:
		return walk_end(walk, TRUNCATION_CORRUPT);
	}
}

static struct inferred infer(struct unwinder *unwinder, const struct walk *walk, const struct rule *rule)
{
	bool has_no_table =
		rule->kind == RULE_GENERATED || rule->kind == RULE_NO_TABLES || rule->kind == RULE_UNCOVERED;
	if (!has_no_table || machine_has_link_register(walk->machine))
		return (struct inferred){ INFERRED_NOTHING };
	return infer_frame(&unwinder->inferences, walk->view, walk_address(walk), walk->is_return);
}

/* Whether it reaches the thread's first function. */
static bool walk_frames(struct unwinder *unwinder, struct walk *walk, struct sample *sample)
{
	for (uint32_t count = 0;; count++) {
		uint64_t address = walk_address(walk);
		/* Coroutine libraries give their first function this return address. At the first step it may be
		 * damage. */
		if (address == 0 && count > 1 && walk->is_return)
			return true;
		const struct rule *rule = rule_cache_find(&unwinder->rules, walk->view, address, walk->is_return);
		if (rule->kind == RULE_UNMAPPED && count && (walk->is_return || !walk->knows_all_code))
			return walk_end(walk, TRUNCATION_CORRUPT);
		struct inferred inferred = infer(unwinder, walk, rule);
		bool is_first = is_first_function(walk, rule) || inferred.kind == INFERRED_COROUTINE_END;
		/* No call precedes the first instruction of a trampoline. */
		bool is_trampoline = rule->flags & RULE_SIGNAL_FRAME ||
				     (is_first && rule->flags & RULE_CONTEXT_START) ||
				     inferred.kind == INFERRED_SIGNAL_RETURN || inferred.kind == INFERRED_COROUTINE_END;
		if (!add_frame(unwinder, walk, sample, address, walk->is_return && !is_trampoline))
			return walk_end(walk, TRUNCATION_UNWIND_LIMIT);
		if (is_first)
			return true;
		if (!step(unwinder, walk, sample, rule, inferred))
			return walk->is_whole;
	}
}

/* A recording that was cut short names no machine. It is the one whose program counter points into code of its own. */
static const struct machine *machine_of_registers(struct process_view *view, const struct user_state *user)
{
	static const uint16_t candidates[] = { EM_X86_64, EM_AARCH64 };
	for (size_t i = 0; i < ARRAY_SIZE(candidates); i++) {
		const struct machine *machine = machine_of(candidates[i]);
		struct registers registers = machine_registers(machine, user);
		if ((user->register_mask & machine->perf_mask) != machine->perf_mask)
			continue;
		struct code_place place = view->find_code(view, registers.values[machine->program_counter]);
		/* Other machines have as many registers as arm64, but none has the gaps of x86-64's. */
		if (candidates[i] == EM_X86_64
			    ? !(user->register_mask & X86_UNSAMPLED_REGISTERS)
			    : place.kind == CODE_IN_FILE && unwind_tables_machine(place.tables) == machine)
			return machine;
	}
	return NULL;
}

/* Says whether a larger copy would have helped. */
static enum truncation cause_of_lacking_bytes(const struct walk *walk, const struct user_state *user)
{
	if (user->is_of_core)
		return TRUNCATION_NOT_DUMPED;
	if (walk->floor - walk->stack.start > LARGEST_PLAUSIBLE_STACK)
		return TRUNCATION_OTHER_STACK;
	/* The kernel stops at a page that was never touched. */
	bool was_stopped = (walk->stack.start + user->stack.size) % LEAST_PAGE_SIZE == 0;
	return was_stopped || user->stack.size >= LARGEST_COPY_AT_LEAST ? TRUNCATION_COPY_LIMIT
									: TRUNCATION_STACK_BYTES;
}

void unwinder_walk(struct unwinder *unwinder, struct process_view *view, struct sample *sample)
{
	const struct user_state *user = sample->user;
	uint32_t kernel_frames = sample_kernel_depth(sample);
	struct walk walk = {
		.machine = unwinder->machine ?: machine_of_registers(view, user),
		.view = view,
		.knows_all_code = user->is_of_core,
		.chain = sample->depth ? sample->frames + kernel_frames : NULL,
		.chain_depth = sample->depth - kernel_frames,
	};
	if (!walk.machine || walk.machine->word_size != WORD_SIZE || !begin_walk(&walk, user) ||
	    kernel_frames >= UNWIND_DEPTH_LIMIT) {
		sample_mark_truncated(sample, TRUNCATION_UNSUPPORTED);
		return;
	}
	unwinder->rules.machine = walk.machine;
	for (uint32_t i = 0; i < kernel_frames; i++)
		unwinder->frames[i] = sample->frames[i];
	/* The limit on the kernel's chain does not bind the walk. */
	if (walk.chain_depth)
		sample_mark_whole(sample);
	sample->frames = unwinder->frames;
	sample->depth = kernel_frames;
	if (user->is_32_bit) {
		add_frame(unwinder, &walk, sample, walk_address(&walk), false);
		sample_mark_truncated(sample, TRUNCATION_32_BIT);
	} else if (!walk_frames(unwinder, &walk, sample)) {
		sample_mark_truncated(sample, walk.why_ended == TRUNCATION_STACK_BYTES
						      ? cause_of_lacking_bytes(&walk, user)
						      : walk.why_ended);
	}
}
