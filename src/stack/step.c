#include "stack/step.h"

#include "stack/cfi/expression.h"

enum {
	/* A frame pointer further up than this is taken for ordinary data. */
	LARGEST_PLAUSIBLE_FRAME = 1 << 20
};

static enum code_kind kind_of_code(const struct walk *walk, uint64_t address)
{
	return walk->view->find_code(walk->view, address).kind;
}

/* A signature fills the bits above the address, whose width is a choice of the kernel's that no sample records. */
static uint64_t without_signature(const struct walk *walk, uint64_t address)
{
	static const uint8_t address_widths[] = { 52, 48, 47, 42, 39, 36 };
	if (!machine_has_link_register(walk->machine))
		return address;
	for (size_t i = 0; i < ARRAY_SIZE(address_widths); i++) {
		uint64_t bare = address & ((UINT64_C(1) << address_widths[i]) - 1);
		if (kind_of_code(walk, bare) != CODE_UNMAPPED)
			return bare;
	}
	return address;
}

static bool evaluate(struct walk *walk, const struct rule *rule, const struct recovery *recovery, const uint64_t *cfa,
		     uint64_t *ret)
{
	struct span block = span_after(*rule->expressions, (size_t)recovery->operand);
	return expression_evaluate(block, &walk->registers, &walk->stack, cfa, ret);
}

static bool register_plus_operand(const struct walk *walk, const struct recovery *recovery, uint64_t *ret)
{
	if (!register_get(&walk->registers, recovery->source, ret))
		return false;
	*ret += (uint64_t)recovery->operand;
	return true;
}

static bool find_cfa(struct walk *walk, const struct rule *rule, uint64_t *ret)
{
	if (rule->cfa.kind == RECOVER_EXPRESSION)
		return evaluate(walk, rule, &rule->cfa, NULL, ret);
	if (rule->cfa.kind != RECOVER_REGISTER)
		return false;
	if (register_plus_operand(walk, &rule->cfa, ret))
		return true;
	/* An arm64 frame record does not give the stack pointer, but the rule tells where in the frame the next is. */
	const struct recovery *saved = rule_recovery_of(rule, walk->machine->frame_pointer);
	if (!(rule->flags & RULE_FRAME_RECORD) || saved->kind != RECOVER_AT_CFA ||
	    !register_get(&walk->registers, saved->target, ret))
		return false;
	*ret -= (uint64_t)saved->operand;
	return true;
}

static bool read_saved(struct walk *walk, const struct rule *rule, uint8_t target, uint64_t slot, uint64_t *ret)
{
	/* Compilers do not note that an epilogue has popped a register: its slot is then below the stack pointer. */
	bool popped = !walk->is_return && slot < walk->floor && target != rule->return_register;
	return popped ? register_get(&walk->registers, target, ret) : stack_read(&walk->stack, slot, WORD_SIZE, ret);
}

static bool recover(struct walk *walk, const struct rule *rule, const struct recovery *recovery, uint64_t cfa,
		    uint64_t *ret)
{
	switch (recovery->kind) {
	case RECOVER_AT_CFA:
		return read_saved(walk, rule, recovery->target, cfa + (uint64_t)recovery->operand, ret);
	case RECOVER_CFA:
		*ret = cfa + (uint64_t)recovery->operand;
		return true;
	case RECOVER_REGISTER:
		return register_plus_operand(walk, recovery, ret);
	case RECOVER_AT_EXPRESSION:
		return evaluate(walk, rule, recovery, &cfa, ret) && read_saved(walk, rule, recovery->target, *ret, ret);
	case RECOVER_EXPRESSION:
		return evaluate(walk, rule, recovery, &cfa, ret);
	default:
		return false;
	}
}

/* Every recovery reads the callee's registers, so none is changed until all are known. */
static void recover_all(struct walk *walk, const struct rule *rule, uint64_t cfa)
{
	struct registers *registers = &walk->registers;
	uint64_t values[REGISTER_COUNT];
	uint64_t recovered = 0;
	for (size_t i = 0; i < rule->recovery_count; i++)
		recovered |= (uint64_t)recover(walk, rule, &rule->recoveries[i], cfa, &values[i]) << i;
	register_set(registers, walk->machine->stack_pointer, cfa);
	register_forget(registers, walk->machine->program_counter);
	/* A frame that has made a call no longer has its own return address in the link register. */
	if (walk->is_return)
		register_forget(registers, walk->machine->return_address);
	for (size_t i = 0; i < rule->recovery_count; i++) {
		if (recovered >> i & 1)
			register_set(registers, rule->recoveries[i].target, values[i]);
		else
			register_forget(registers, rule->recoveries[i].target);
	}
}

static bool end_for_lack_of_value(struct walk *walk)
{
	return walk_end(walk, walk->stack.missed ? TRUNCATION_STACK_BYTES : TRUNCATION_CORRUPT);
}

bool step_by_rule(struct walk *walk, const struct rule *rule)
{
	const struct machine *machine = walk->machine;
	bool is_signal_frame = rule->flags & RULE_SIGNAL_FRAME;
	uint64_t cfa;
	uint64_t address;
	uint64_t stack_pointer;
	if (!find_cfa(walk, rule, &cfa))
		return end_for_lack_of_value(walk);
	recover_all(walk, rule, cfa);
	if (!register_get(&walk->registers, rule->return_register, &address) ||
	    !register_get(&walk->registers, machine->stack_pointer, &stack_pointer))
		return end_for_lack_of_value(walk);
	/* Stacks grow down, which rules out loops. A handler may have a stack of its own, and a leaf may use none. */
	bool ascends = stack_pointer > walk->floor || (stack_pointer == walk->floor && !walk->is_return);
	bool leaves_copy = stack_pointer < walk->stack.start;
	if (!ascends && !(is_signal_frame && leaves_copy))
		return walk_end(walk, TRUNCATION_CORRUPT);
	if (rule->flags & RULE_SIGNED_RETURN)
		address = without_signature(walk, address);
	register_set(&walk->registers, machine->program_counter, address);
	walk->floor = stack_pointer;
	walk->is_return = !is_signal_frame;
	return true;
}

/*
 * Code that has not set the frame pointer leaves an ancestor's in it, and following that would skip callers. Its own
 * return address is then on the stack below that record. Generated code keeps pointers to itself in its frames, so
 * there such a pointer counts only where a prologue or a leaf would have it.
 */
static bool may_hide_return_address(struct walk *walk, uint64_t record, bool is_generated)
{
	for (uint64_t slot = walk->floor, word; slot < record; slot += WORD_SIZE) {
		if (!stack_read(&walk->stack, slot, WORD_SIZE, &word))
			return true;
		enum code_kind kind = kind_of_code(walk, without_signature(walk, word));
		bool at_top = !walk->is_return && slot <= walk->floor + WORD_SIZE;
		if (kind != CODE_UNMAPPED && (kind != CODE_ANONYMOUS || !is_generated || at_top))
			return true;
	}
	return false;
}

bool step_by_frame_pointer(struct walk *walk, bool is_generated)
{
	const struct machine *machine = walk->machine;
	struct registers *registers = &walk->registers;
	uint64_t record;
	uint64_t next_record;
	uint64_t address;
	uint64_t link;
	if (!register_get(registers, machine->frame_pointer, &record) || record % WORD_SIZE ||
	    record - walk->floor > LARGEST_PLAUSIBLE_FRAME)
		return walk_end(walk, TRUNCATION_NO_TABLES);
	if (!stack_read(&walk->stack, record, WORD_SIZE, &next_record) ||
	    !stack_read(&walk->stack, record + WORD_SIZE, WORD_SIZE, &address))
		return walk_end(walk, TRUNCATION_STACK_BYTES);
	/* Stopped code may be a leaf whose caller is in the link register alone. */
	if (machine_has_link_register(machine) && !walk->is_return &&
	    (!register_get(registers, machine->return_address, &link) || link != address))
		return walk_end(walk, TRUNCATION_NO_TABLES);
	address = without_signature(walk, address);
	if (kind_of_code(walk, address - 1) == CODE_UNMAPPED || may_hide_return_address(walk, record, is_generated))
		return walk_end(walk, TRUNCATION_NO_TABLES);

	walk->floor = record + 2 * (uint64_t)WORD_SIZE;
	walk->is_return = true;
	registers->known = 0;
	register_set(registers, machine->frame_pointer, next_record);
	register_set(registers, machine->program_counter, address);
	if (!machine_has_link_register(machine))
		register_set(registers, machine->stack_pointer, walk->floor);
	return true;
}
