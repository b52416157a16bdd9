#include "base/hash.h"
#include "stack/inference/decoder.h"
#include "stack/inference/inference.h"
#include "stack/machine.h"

#ifdef HAVE_X86_DECODER

enum {
	INSTRUCTION_LIMIT = 1024,
	PENDING_LIMIT = 64,
	SEEN_SLOTS = 256,
	WINDOW_SIZE = 512,
	FRAME_SIZE_LIMIT = 1 << 20,
	NO_SLOT = INT32_MIN,
	EPILOGUE_LIMIT = 12,
	PUSH_RBP = 0x55,
	POP_RBP = 0x5d,
};

/* One way through the function. Slots and the stack pointer are distances from the stack pointer at the start. */
struct path {
	uint64_t address;
	int32_t stack_pointer; /* NO_SLOT if it is unknown */
	int32_t frame_pointer; /* the slot that it was loaded from, FRAME_POINTER_UNCHANGED or FRAME_POINTER_LOST */
	int32_t saved_slot;    /* where this path stored the unchanged frame pointer, or NO_SLOT */
	uint32_t calls;        /* any of which may never return, and be followed by another function */
	bool has_taken_top;    /* it has read the word that the stack pointer first pointed at */
	bool has_stored;       /* on the stack, since it last lost track of the stack pointer */
	bool has_reloaded;     /* the frame pointer, along with all the other registers */
	bool has_unlinked; /* it has loaded the frame pointer from where that pointed, as V8's handlers do to leave */
};

struct search {
	struct process_view *view;
	uint64_t start;
	struct path pending[PENDING_LIMIT];
	size_t pending_count;
	uint64_t seen[SEEN_SLOTS]; /* targets of jumps */
	struct inferred found;
	struct inferred last_resort;
	/* Together these show a frame record in a function that never returns: code that calls has a frame of its own.
	 */
	bool uses_locals;
	bool makes_calls;

	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_SIZE];
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static struct span code_at(struct search *s, uint64_t address)
{
	uint64_t offset = address - s->window_start;
	if (offset >= s->window_size || s->window_size - offset < ZYDIS_MAX_INSTRUCTION_LENGTH) {
		s->window_start = address;
		s->window_size = s->view->read_code(s->view, address, s->window, sizeof(s->window));
	}
	return span_after(span_of(s->window, s->window_size), (size_t)(address - s->window_start));
}

static bool has_byte(struct search *s, uint64_t address, uint8_t byte)
{
	struct span code = code_at(s, address);
	return code.size && code.data[0] == byte;
}

static bool decode(struct search *s, struct path *path)
{
	struct span code = code_at(s, path->address);
	/* Zeros decode, but they are padding or data. */
	if (code.size == 0 || (code.size > 1 && !code.data[0] && !code.data[1]) ||
	    !x86_decode(code, &s->instruction, s->operands))
		return false;
	path->address += s->instruction.length;
	return true;
}

static void add_path(struct search *s, struct path path)
{
	uint64_t *seen = &s->seen[hash_pair(path.address, 0) % SEEN_SLOTS];
	if (*seen != path.address && s->pending_count < PENDING_LIMIT)
		s->pending[s->pending_count++] = path;
	*seen = path.address;
}

/* The one that has passed the fewest calls is the most certain. */
static struct path take_path(struct search *s)
{
	size_t best = s->pending_count - 1;
	for (size_t i = best; i--;)
		best = s->pending[i].calls < s->pending[best].calls ? i : best;
	struct path path = s->pending[best];
	s->pending[best] = s->pending[--s->pending_count];
	return path;
}

static int32_t slot_plus(int32_t slot, int64_t distance)
{
	return slot != NO_SLOT && llabs(distance) < FRAME_SIZE_LIMIT && llabs(slot + distance) < FRAME_SIZE_LIMIT
		       ? (int32_t)(slot + distance)
		       : NO_SLOT;
}

static void load_frame_pointer(struct path *path, int32_t slot)
{
	if (slot != NO_SLOT && slot == path->saved_slot)
		path->frame_pointer = FRAME_POINTER_UNCHANGED;
	else
		path->frame_pointer = slot >= 0 ? slot : FRAME_POINTER_LOST;
}

static void store_frame_pointer(struct path *path, int32_t slot)
{
	if (path->frame_pointer == FRAME_POINTER_UNCHANGED)
		path->saved_slot = slot;
}

static struct inferred on_stack(const struct path *path, int32_t return_slot, int32_t frame_pointer_slot)
{
	/* Code that puts arguments below its return address first takes that from the top. */
	if (return_slot < 0 && !(path->has_taken_top && path->has_stored))
		return (struct inferred){ INFERRED_IN_MOTION };
	return_slot = MAX(return_slot, 0);
	return (struct inferred){ .kind = INFERRED_ON_STACK,
				  .return_slot = return_slot,
				  .frame_pointer_slot = frame_pointer_slot };
}

/* The functions below give false where the path ends. */
static bool point_at_stack(struct search *s, struct path *path, int32_t slot)
{
	bool was_pushed = path->address - s->instruction.length == s->start && has_byte(s, s->start - 1, PUSH_RBP);
	if (path->frame_pointer != FRAME_POINTER_UNCHANGED || slot == NO_SLOT ||
	    (slot != path->saved_slot && !was_pushed)) {
		path->frame_pointer = FRAME_POINTER_LOST;
		return true;
	}
	/* A prologue. After a call it is the next function's. */
	if (path->calls)
		return false;
	s->found = on_stack(path, slot + WORD_SIZE, FRAME_POINTER_UNCHANGED);
	/* push -8(%REGISTER); push %rbp: a function that realigns its stack has copied its return address. */
	uint64_t push = path->address - s->instruction.length - 1;
	s->found.is_realigned = has_byte(s, push - 3, 0xff) && has_byte(s, push - 1, 0xf8);
	return false;
}

/* Such an epilogue ends by taking the stack pointer from another register. */
static bool undoes_realignment(struct search *s, struct path path)
{
	for (int i = 0; i < EPILOGUE_LIMIT && decode(s, &path); i++) {
		const ZydisDecodedOperand *from = &s->operands[1];
		if (s->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			break;
		if (s->instruction.mnemonic == ZYDIS_MNEMONIC_LEA && is_register(&s->operands[0], ZYDIS_REGISTER_RSP) &&
		    from->mem.base != ZYDIS_REGISTER_RSP && from->mem.base != ZYDIS_REGISTER_RBP)
			return true;
	}
	return false;
}

static bool restore_from_frame_pointer(struct search *s, const struct path *path)
{
	if (path->frame_pointer == FRAME_POINTER_UNCHANGED || (path->has_reloaded && path->calls))
		s->found = (struct inferred){ INFERRED_FRAME_RECORD, undoes_realignment(s, *path) };
	return false;
}

static bool leave_function(struct search *s, const struct path *path, bool is_certain)
{
	struct inferred inferred = on_stack(path, path->stack_pointer, path->frame_pointer);
	if (path->has_unlinked && path->stack_pointer > 0) {
		s->found = (struct inferred){ .kind = INFERRED_FRAME_SIZE, .return_slot = path->stack_pointer };
		return false;
	}
	/* A function that calls has a frame. */
	if (path->calls && (!is_certain || path->stack_pointer <= 0))
		return false;
	if (is_certain && s->instruction.operand_count_visible)
		inferred.popped_arguments = (uint16_t)s->operands[0].imm.value.u;
	if (is_certain && inferred.kind == INFERRED_ON_STACK)
		s->found = inferred;
	if (!is_certain && path->stack_pointer >= 0)
		inferred.kind = INFERRED_TAIL_JUMP;
	if (s->last_resort.kind == INFERRED_NOTHING)
		s->last_resort = inferred;
	return false;
}

/* HotSpot's interpreter jumps to the next bytecode, or to a method once it has pushed a return address. */
static bool stays_in_interpreted_method(const ZydisDecodedOperand *target, const struct path *path)
{
	return (target->type == ZYDIS_OPERAND_TYPE_MEMORY && target->mem.base == ZYDIS_REGISTER_R10 &&
		target->mem.index == ZYDIS_REGISTER_RBX && target->mem.scale == WORD_SIZE) ||
	       (is_based_on(target, ZYDIS_REGISTER_RBX) && path->stack_pointer < 0 && path->stack_pointer != NO_SLOT);
}

static bool jump(struct search *s, const struct path *path)
{
	if (stays_in_interpreted_method(&s->operands[0], path))
		return restore_from_frame_pointer(s, path);
	/* This may be a tail call, or only a switch. */
	if (s->operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return leave_function(s, path, false);
	struct path taken = *path;
	taken.address += s->operands[0].imm.value.u;
	add_path(s, taken);
	return s->instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
}

static void forget_written_registers(const struct search *s, struct path *path)
{
	for (const ZydisDecodedOperand *operand = s->operands; operand < s->operands + s->instruction.operand_count;
	     operand++) {
		if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		if (is_register(operand, ZYDIS_REGISTER_RSP) || is_register(operand, ZYDIS_REGISTER_ESP)) {
			path->stack_pointer = NO_SLOT;
			path->has_stored = false;
		}
		if (is_register(operand, ZYDIS_REGISTER_RBP) || is_register(operand, ZYDIS_REGISTER_EBP) ||
		    is_register(operand, ZYDIS_REGISTER_BP) || is_register(operand, ZYDIS_REGISTER_BPL))
			path->frame_pointer = FRAME_POINTER_LOST;
	}
}

/* mov and lea. */
static bool move(struct search *s, struct path *path)
{
	const ZydisDecodedOperand *to = &s->operands[0], *from = &s->operands[1];
	bool is_lea = s->instruction.mnemonic == ZYDIS_MNEMONIC_LEA;
	bool to_stack_pointer = is_register(to, ZYDIS_REGISTER_RSP),
	     to_frame_pointer = is_register(to, ZYDIS_REGISTER_RBP);
	bool from_slot = is_based_on(from, ZYDIS_REGISTER_RSP);
	int32_t slot = slot_plus(path->stack_pointer, from_slot ? from->mem.disp.value : 0);
	if (to_stack_pointer && (is_based_on(from, ZYDIS_REGISTER_RBP) ||
				 (is_register(from, ZYDIS_REGISTER_RBP) && has_byte(s, path->address, POP_RBP))))
		return restore_from_frame_pointer(s, path);
	if (to_frame_pointer && (is_register(from, ZYDIS_REGISTER_RSP) || (is_lea && from_slot)))
		return point_at_stack(s, path, slot);
	path->has_taken_top |= !is_lea && from_slot && slot == 0;
	path->has_stored |= to->type == ZYDIS_OPERAND_TYPE_MEMORY && to->mem.base == ZYDIS_REGISTER_RSP;
	path->has_reloaded |= to_frame_pointer && from_slot;
	path->has_unlinked |= to_frame_pointer && !is_lea && path->frame_pointer == FRAME_POINTER_UNCHANGED &&
			      is_based_on(from, ZYDIS_REGISTER_RBP) && from->mem.disp.value == 0;
	if (to_stack_pointer && is_lea && from_slot)
		path->stack_pointer = slot;
	else if (to_frame_pointer && from_slot)
		load_frame_pointer(path, slot);
	else if (is_based_on(to, ZYDIS_REGISTER_RSP) && is_register(from, ZYDIS_REGISTER_RBP))
		store_frame_pointer(path, slot_plus(path->stack_pointer, to->mem.disp.value));
	else
		forget_written_registers(s, path);
	return true;
}

static bool execute(struct search *s, struct path *path)
{
	const ZydisDecodedOperand *first = &s->operands[0], *second = &s->operands[1];
	ZydisMnemonic mnemonic = s->instruction.mnemonic;
	for (size_t i = 0; path->frame_pointer == FRAME_POINTER_UNCHANGED && i < s->instruction.operand_count_visible;
	     i++)
		s->uses_locals |= is_based_on(&s->operands[i], ZYDIS_REGISTER_RBP) && s->operands[i].mem.disp.value < 0;
	switch (mnemonic) {
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_HLT:
	case ZYDIS_MNEMONIC_UD2:
		return false;
	case ZYDIS_MNEMONIC_RET:
		return leave_function(s, path, true);
	case ZYDIS_MNEMONIC_LEAVE:
		return restore_from_frame_pointer(s, path);
	case ZYDIS_MNEMONIC_CALL:
		path->calls++;
		s->makes_calls = true;
		add_path(s, *path);
		return false;
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		path->stack_pointer = slot_plus(path->stack_pointer, -WORD_SIZE);
		path->has_stored = true;
		if (is_register(first, ZYDIS_REGISTER_RBP))
			store_frame_pointer(path, path->stack_pointer);
		return true;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		path->has_taken_top |= path->stack_pointer == 0;
		if (is_register(first, ZYDIS_REGISTER_RBP))
			load_frame_pointer(path, path->stack_pointer);
		path->stack_pointer = slot_plus(path->stack_pointer, WORD_SIZE);
		return mnemonic == ZYDIS_MNEMONIC_POPFQ || !s->instruction.operand_count_visible ||
		       !is_register(first, ZYDIS_REGISTER_RSP);
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_LEA:
		return move(s, path);
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		if (!is_register(first, ZYDIS_REGISTER_RSP) || second->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
			break;
		path->stack_pointer =
			slot_plus(path->stack_pointer,
				  mnemonic == ZYDIS_MNEMONIC_ADD ? second->imm.value.s : -second->imm.value.s);
		return true;
	default:
		if (s->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			return jump(s, path);
	}
	forget_written_registers(s, path);
	return true;
}

struct inferred follow_instructions(struct process_view *view, uint64_t address, bool is_return)
{
	struct search s = { .view = view, .start = address, .makes_calls = is_return };
	add_path(&s, (struct path){ .address = address,
				    .frame_pointer = FRAME_POINTER_UNCHANGED,
				    .saved_slot = NO_SLOT,
				    .calls = is_return });
	for (size_t count = 0; s.pending_count && s.found.kind == INFERRED_NOTHING;) {
		struct path path = take_path(&s);
		while (count++ < INSTRUCTION_LIMIT && decode(&s, &path) && execute(&s, &path))
			continue;
	}
	if (s.found.kind == INFERRED_NOTHING && s.uses_locals && s.makes_calls &&
	    s.last_resort.kind != INFERRED_IN_MOTION && s.last_resort.kind != INFERRED_ON_STACK)
		s.found.kind = INFERRED_FRAME_RECORD;
	return s.found.kind == INFERRED_NOTHING ? s.last_resort : s.found;
}

#else

struct inferred follow_instructions(struct process_view *view, uint64_t address, bool is_return)
{
	(void)view;
	(void)address;
	(void)is_return;
	return (struct inferred){ INFERRED_NOTHING };
}

#endif
