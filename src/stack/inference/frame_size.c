#include "stack/inference/decoder.h"
#include "stack/inference/inference.h"
#include "stack/machine.h"
#include "stack/tables.h"

#ifdef HAVE_X86_DECODER

enum {
	FUNCTION_SIZE_LIMIT = 256 << 10,
	NOT_KNOWN = -1,
};

/* Depths are distances from the frame pointer down to the stack pointer. */
struct sweep {
	bool has_frame;
	int64_t depth;
	int64_t usual_depth; /* at the first jump */
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

/* Compilers push a call's arguments within one block. A frame that is deeper at one jump than at another has grown. */
static bool pass_jump(struct sweep *s)
{
	bool goes_on = s->instruction.meta.category == ZYDIS_CATEGORY_COND_BR;
	if (s->usual_depth == NOT_KNOWN)
		s->usual_depth = s->depth;
	bool is_usual = goes_on ? s->depth == s->usual_depth : s->depth <= s->usual_depth;
	s->depth = s->usual_depth;
	return is_usual;
}

/* False if the instruction moves the stack pointer by an amount that only running it would tell. */
static bool pass_instruction(struct sweep *s)
{
	const ZydisDecodedOperand *to = &s->operands[0], *from = &s->operands[1];
	ZydisMnemonic mnemonic = s->instruction.mnemonic;
	if (!s->has_frame) {
		s->has_frame = mnemonic == ZYDIS_MNEMONIC_MOV && is_register(to, ZYDIS_REGISTER_RBP) &&
			       is_register(from, ZYDIS_REGISTER_RSP);
		return true;
	}
	if (mnemonic == ZYDIS_MNEMONIC_CALL)
		return true;
	if (s->instruction.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
		return pass_jump(s);
	bool moves_stack = is_register(to, ZYDIS_REGISTER_RSP) && to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
	if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_PUSHFQ)
		s->depth += WORD_SIZE;
	else if (mnemonic == ZYDIS_MNEMONIC_POP || mnemonic == ZYDIS_MNEMONIC_POPFQ)
		s->depth -= WORD_SIZE;
	else if (mnemonic == ZYDIS_MNEMONIC_LEAVE ||
		 (moves_stack && mnemonic == ZYDIS_MNEMONIC_MOV && is_register(from, ZYDIS_REGISTER_RBP)))
		s->depth = 0;
	else if (moves_stack && mnemonic == ZYDIS_MNEMONIC_LEA && is_based_on(from, ZYDIS_REGISTER_RBP))
		s->depth = -from->mem.disp.value;
	else if (moves_stack && from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
		 (mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_ADD))
		s->depth += mnemonic == ZYDIS_MNEMONIC_SUB ? from->imm.value.s : -from->imm.value.s;
	else if (moves_stack)
		return false;
	return true;
}

bool infer_frame_size(struct process_view *view, uint64_t address, bool is_return, uint64_t *ret)
{
	struct code_place place = view->find_code(view, address - is_return);
	uint64_t before, size;
	if (!view->read_code || place.kind != CODE_IN_FILE ||
	    !unwind_tables_function_around(place.tables, place.offset, &before, &size) || size > FUNCTION_SIZE_LIMIT)
		return false;
	auto_free uint8_t *code = malloc((size_t)size);
	if (!code || view->read_code(view, address - is_return - before, code, (size_t)size) != size)
		return false;
	struct sweep s = { .usual_depth = NOT_KNOWN };
	int64_t found = NOT_KNOWN;
	for (size_t at = 0; at < size; at += s.instruction.length) {
		if (!x86_decode(span_of(code + at, (size_t)size - at), &s.instruction, s.operands) ||
		    !pass_instruction(&s))
			return false;
		if (s.has_frame && at + s.instruction.length == before + is_return)
			found = s.depth;
	}
	*ret = (uint64_t)found;
	return found >= 0;
}

#else

bool infer_frame_size(struct process_view *view, uint64_t address, bool is_return, uint64_t *ret)
{
	(void)view;
	(void)address;
	(void)is_return;
	(void)ret;
	return false;
}

#endif
