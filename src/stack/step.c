#include "stack/step.h"

#include "stack/cfi/expression.h"
#include "stack/stubs.h"

enum {
	/* A frame pointer further up than this is taken for ordinary data. */
	LARGEST_PLAUSIBLE_FRAME = 1 << 20,
	LARGEST_ARGUMENTS = 4096,
	LEAST_INTERPRETED_FRAME = 80,
	LONGEST_CALL = 7,
	X86_STACK_ALIGNMENT = 16,
};

static enum code_kind kind_of_code(const struct walk *walk, uint64_t address)
{
	return walk->view->find_code(walk->view, address).kind;
}

static uint64_t without_signature(const struct walk *walk, uint64_t address)
{
	return address_without_signature(walk->machine, walk->view, address);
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

static bool step_in_memory(struct walk *walk, const struct rule *rule)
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
	walk->is_return = !(rule->flags & (RULE_SIGNAL_FRAME | RULE_INJECTED));
	return true;
}

static bool read_record(struct walk *walk, uint64_t record, uint64_t *ret_next, uint64_t *ret_address)
{
	return stack_read(&walk->stack, record, WORD_SIZE, ret_next) &&
	       stack_read(&walk->stack, record + WORD_SIZE, WORD_SIZE, ret_address);
}

/* Goes on in the kernel's chain, if the records in memory show that it passed through this one. */
static bool step_in_chain(struct walk *walk, uint64_t record)
{
	uint32_t index = walk->chain_index + 1;
	for (uint64_t passed = walk->first_record, address; !walk->chain_index && passed != record; index++) {
		if (index >= walk->chain_depth || !read_record(walk, passed, &passed, &address) ||
		    without_signature(walk, address) != walk->chain[index].value)
			return walk_end(walk, TRUNCATION_STACK_BYTES);
	}
	if (index >= walk->chain_depth)
		return walk_end(walk, TRUNCATION_STACK_BYTES);
	walk->chain_index = index;
	walk->is_return = true;
	walk->registers.known = 0;
	register_set(&walk->registers, walk->machine->program_counter, walk->chain[index].value);
	return true;
}

bool step_by_rule(struct walk *walk, const struct rule *rule)
{
	uint64_t record = 0;
	bool has_record = rule->flags & RULE_FRAME_RECORD &&
			  (walk->chain_index || register_get(&walk->registers, walk->machine->frame_pointer, &record));
	if (walk->chain_index)
		return has_record ? step_in_chain(walk, record) : walk_end(walk, TRUNCATION_STACK_BYTES);
	/* Stopped code may not have set the frame pointer yet: only x86-64's tables say exactly when. */
	has_record &= walk->is_return || rule->cfa.source == walk->machine->frame_pointer;
	return step_in_memory(walk, rule) ||
	       (has_record && walk->why_ended == TRUNCATION_STACK_BYTES && step_in_chain(walk, record));
}

static bool return_to(struct walk *walk, uint64_t address, uint64_t stack_pointer)
{
	if (kind_of_code(walk, address - 1) == CODE_UNMAPPED)
		return walk_end(walk, TRUNCATION_NO_TABLES);
	walk->floor = stack_pointer;
	walk->is_return = true;
	walk->registers.known = 0;
	register_set(&walk->registers, walk->machine->program_counter, address);
	if (!machine_has_link_register(walk->machine))
		register_set(&walk->registers, walk->machine->stack_pointer, stack_pointer);
	return true;
}

bool step_by_record(struct walk *walk)
{
	uint64_t record = 0, next_record, address;
	if (!walk->chain_index &&
	    (!register_get(&walk->registers, walk->machine->frame_pointer, &record) || !record || record % WORD_SIZE))
		return walk_end(walk, TRUNCATION_NO_TABLES);
	if (walk->chain_index || !read_record(walk, record, &next_record, &address))
		return step_in_chain(walk, record);
	if (!return_to(walk, without_signature(walk, address), record + 2 * (uint64_t)WORD_SIZE))
		return false;
	register_set(&walk->registers, walk->machine->frame_pointer, next_record);
	return true;
}

/*
 * Code that has not set the frame pointer leaves an ancestor's in it, and following that would skip callers. Its own
 * return address is then on the stack below that record. Generated code keeps pointers to itself in its frames, so
 * there such a pointer counts only where a prologue or a leaf would have it.
 */
static bool may_hide_return_address(struct walk *walk, uint64_t record, bool is_generated)
{
	for (uint64_t slot = walk->floor, word, below = 0; slot < record; slot += WORD_SIZE) {
		if (!stack_read(&walk->stack, slot, WORD_SIZE, &word))
			return true;
		enum code_kind kind = kind_of_code(walk, without_signature(walk, word));
		bool at_top = !walk->is_return && slot <= walk->floor + WORD_SIZE;
		/* Java's compilers save the frame pointer below the return address even when they do not set it. */
		bool follows_frame_pointer = below == record;
		below = word;
		if (kind != CODE_UNMAPPED &&
		    (kind != CODE_ANONYMOUS || !is_generated || at_top || follows_frame_pointer))
			return true;
	}
	return false;
}

static bool has_plausible_record(const struct walk *walk, uint64_t *ret)
{
	return register_get(&walk->registers, walk->machine->frame_pointer, ret) && *ret % WORD_SIZE == 0 &&
	       *ret - walk->floor <= LARGEST_PLAUSIBLE_FRAME;
}

static bool step_by_frame_pointer(struct walk *walk, bool is_generated)
{
	const struct machine *machine = walk->machine;
	uint64_t record, next_record, address, link;
	if (!has_plausible_record(walk, &record))
		return walk_end(walk, TRUNCATION_NO_TABLES);
	if (!read_record(walk, record, &next_record, &address))
		return walk_end(walk, TRUNCATION_STACK_BYTES);
	/* Stopped code may be a leaf whose caller is in the link register alone. */
	if (machine_has_link_register(machine) && !walk->is_return &&
	    (!register_get(&walk->registers, machine->return_address, &link) || link != address))
		return walk_end(walk, TRUNCATION_NO_TABLES);
	return may_hide_return_address(walk, record, is_generated) ? walk_end(walk, TRUNCATION_NO_TABLES)
								   : step_by_record(walk);
}

static bool step_on_stack(struct walk *walk, struct inferred inferred)
{
	uint8_t number = walk->machine->frame_pointer;
	uint64_t slot = walk->floor + (uint64_t)inferred.return_slot, address, frame_pointer = 0;
	if (!(walk->registers.known >> walk->machine->stack_pointer & 1))
		return walk_end(walk, TRUNCATION_NO_TABLES);
	bool has_frame_pointer = inferred.frame_pointer_slot >= 0
					 ? stack_read(&walk->stack, walk->floor + (uint64_t)inferred.frame_pointer_slot,
						      WORD_SIZE, &frame_pointer)
					 : inferred.frame_pointer_slot == FRAME_POINTER_UNCHANGED &&
						   register_get(&walk->registers, number, &frame_pointer);
	if (!stack_read(&walk->stack, slot, WORD_SIZE, &address))
		return walk_end(walk, TRUNCATION_STACK_BYTES);
	if (!return_to(walk, address, slot + WORD_SIZE + inferred.popped_arguments))
		return false;
	if (has_frame_pointer)
		register_set(&walk->registers, number, frame_pointer);
	return true;
}

/* Java's interpreter pushes arguments below a compiled caller's frame, and notes where that frame ends. */
static void skip_arguments(struct walk *walk, uint64_t record)
{
	uint64_t stack_pointer;
	if (walk->floor != record + 2 * (uint64_t)WORD_SIZE ||
	    kind_of_code(walk, walk_address(walk) - 1) != CODE_ANONYMOUS ||
	    !stack_read(&walk->stack, record - WORD_SIZE, WORD_SIZE, &stack_pointer) ||
	    stack_pointer - walk->floor > LARGEST_ARGUMENTS)
		return;
	walk->floor = stack_pointer;
	register_set(&walk->registers, walk->machine->stack_pointer, stack_pointer);
}

/* No caller's record can lie so little above the slot where this frame would have its own. */
static bool has_record_nearby(const struct walk *walk, struct inferred inferred)
{
	uint64_t record;
	return walk->is_return && inferred.frame_pointer_slot == inferred.return_slot - WORD_SIZE &&
	       has_plausible_record(walk, &record) &&
	       record - walk->floor - (uint64_t)inferred.frame_pointer_slot < LEAST_INTERPRETED_FRAME;
}

static bool step_as_inferred(struct walk *walk, struct inferred inferred, bool is_generated)
{
	_Alignas(struct rule) uint8_t room[RULE_LARGEST_SIZE];
	uint64_t record = 0;
	switch (inferred.kind) {
	case INFERRED_FRAME_RECORD:
		if (!walk->chain_index && !has_plausible_record(walk, &record))
			return walk_end(walk, TRUNCATION_NO_TABLES);
		if (!step_by_record(walk))
			return false;
		if (is_generated && !walk->chain_index)
			skip_arguments(walk, record);
		return true;
	case INFERRED_FRAME_SIZE:
		return has_plausible_record(walk, &record) &&
				       record + WORD_SIZE - (uint64_t)inferred.return_slot - walk->floor <=
					       (walk->is_return ? 0 : WORD_SIZE)
			       ? step_by_record(walk)
			       : step_by_frame_pointer(walk, is_generated);
	case INFERRED_ON_STACK:
		return is_generated && has_record_nearby(walk, inferred) ? step_by_record(walk)
									 : step_on_stack(walk, inferred);
	case INFERRED_TAIL_JUMP:
		return step_on_stack(walk, inferred) ||
		       (walk->why_ended == TRUNCATION_NO_TABLES && step_by_frame_pointer(walk, is_generated));
	case INFERRED_IN_MOTION:
		return walk_end(walk, TRUNCATION_NO_TABLES);
	case INFERRED_SIGNAL_RETURN:
		stub_rule_for_x86_signal_frame(walk->machine, (struct rule *)room);
		return step_in_memory(walk, (struct rule *)room);
	default:
		return step_by_frame_pointer(walk, is_generated);
	}
}

bool step_without_table(struct walk *walk, struct inferred inferred, bool is_generated)
{
	if (walk->chain_index && inferred.kind != INFERRED_FRAME_RECORD)
		return walk_end(walk, TRUNCATION_STACK_BYTES);
	if (!step_as_inferred(walk, inferred, is_generated))
		return false;
	if (inferred.is_realigned)
		register_forget(&walk->registers, walk->machine->stack_pointer);
	return true;
}

static bool follows_x86_call(const uint8_t *end)
{
	/* An indirect call has two to seven bytes, and its second tells it from the others that begin with 0xff. */
	for (ptrdiff_t size = 2; size <= LONGEST_CALL; size++)
		if (end[-size] == 0xff && (end[1 - size] >> 3 & 7) == 2)
			return true;
	return end[-5] == 0xe8;
}

static bool follows_call(const struct walk *walk, uint64_t address)
{
	struct process_view *view = walk->view;
	uint8_t code[LONGEST_CALL];
	if (!view->read_code || view->read_code(view, address - sizeof(code), code, sizeof(code)) < sizeof(code))
		return false;
	if (!machine_has_link_register(walk->machine))
		return follows_x86_call(code + sizeof(code));
	struct cursor c = cursor_over(span_of(code + sizeof(code) - sizeof(uint32_t), sizeof(uint32_t)));
	uint32_t instruction = cursor_u32(&c);
	/* bl, and blr with or without a signature. */
	return instruction >> 26 == 0x25 || (instruction & 0xfefff000) == 0xd63f0000;
}

bool step_from_no_code(struct walk *walk)
{
	const struct machine *machine = walk->machine;
	uint64_t address = 0;
	/* A call leaves the stack one word off its alignment. A return through a damaged stack does not. */
	if (machine_has_link_register(machine))
		register_get(&walk->registers, machine->return_address, &address);
	else if (walk->floor % X86_STACK_ALIGNMENT == WORD_SIZE)
		stack_read(&walk->stack, walk->floor, WORD_SIZE, &address);
	address = without_signature(walk, address);
	if (!follows_call(walk, address))
		return walk_end(walk, TRUNCATION_NO_MAPPING);
	walk->floor += machine_has_link_register(machine) ? 0 : WORD_SIZE;
	walk->is_return = true;
	register_set(&walk->registers, machine->program_counter, address);
	register_set(&walk->registers, machine->stack_pointer, walk->floor);
	return true;
}
