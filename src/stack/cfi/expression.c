#include "stack/cfi/expression.h"

enum operation {
	DW_OP_deref = 0x06,
	DW_OP_const1u = 0x08, /* and then 1s, 2u, 2s, 4u, 4s and 8u */
	DW_OP_const8s = 0x0f,
	DW_OP_constu = 0x10,
	DW_OP_consts = 0x11,
	DW_OP_dup = 0x12,
	DW_OP_drop = 0x13,
	DW_OP_over = 0x14,
	DW_OP_pick = 0x15,
	DW_OP_swap = 0x16,
	DW_OP_rot = 0x17,
	DW_OP_abs = 0x19,
	DW_OP_and = 0x1a,
	DW_OP_div = 0x1b,
	DW_OP_minus = 0x1c,
	DW_OP_mod = 0x1d,
	DW_OP_mul = 0x1e,
	DW_OP_neg = 0x1f,
	DW_OP_not = 0x20,
	DW_OP_or = 0x21,
	DW_OP_plus = 0x22,
	DW_OP_plus_uconst = 0x23,
	DW_OP_shl = 0x24,
	DW_OP_shr = 0x25,
	DW_OP_shra = 0x26,
	DW_OP_xor = 0x27,
	DW_OP_bra = 0x28,
	DW_OP_eq = 0x29,
	DW_OP_ge = 0x2a,
	DW_OP_gt = 0x2b,
	DW_OP_le = 0x2c,
	DW_OP_lt = 0x2d,
	DW_OP_ne = 0x2e,
	DW_OP_skip = 0x2f,
	DW_OP_lit0 = 0x30,
	DW_OP_lit31 = 0x4f,
	DW_OP_breg0 = 0x70,
	DW_OP_breg31 = 0x8f,
	DW_OP_bregx = 0x92,
	DW_OP_deref_size = 0x94,
	DW_OP_nop = 0x96,
};

enum {
	VALUE_LIMIT = 64,
	WORD_BITS = 64,
};

/* Any failure fails the cursor. */
struct evaluation {
	struct cursor c;
	const struct registers *registers;
	struct stack_memory *memory;
	uint64_t *values;
	size_t count;
};

static uint64_t fail(struct evaluation *e)
{
	cursor_fail(&e->c);
	return 0;
}

static void push(struct evaluation *e, uint64_t value)
{
	if (e->count < VALUE_LIMIT)
		e->values[e->count++] = value;
	else
		fail(e);
}

static uint64_t pop(struct evaluation *e)
{
	return e->count ? e->values[--e->count] : fail(e);
}

static uint64_t peek(struct evaluation *e, size_t depth)
{
	return depth < e->count ? e->values[e->count - 1 - depth] : fail(e);
}

/* Moves the top value below the next `depth`. */
static void sink(struct evaluation *e, size_t depth)
{
	if (depth >= e->count) {
		fail(e);
		return;
	}
	uint64_t *place = &e->values[e->count - 1 - depth];
	uint64_t top = place[depth];
	memmove(place + 1, place, depth * sizeof(*place));
	*place = top;
}

static uint64_t load(struct evaluation *e, size_t size)
{
	uint64_t address = pop(e);
	uint64_t value;
	return !cursor_failed(&e->c) && stack_read(e->memory, address, size, &value) ? value : fail(e);
}

static uint64_t register_plus_offset(struct evaluation *e, uint64_t number)
{
	uint64_t value;
	return register_get(e->registers, number, &value) ? value + (uint64_t)cursor_sleb(&e->c) : fail(e);
}

static uint64_t sized_constant(struct evaluation *e, uint8_t opcode)
{
	unsigned int variant = (unsigned int)(opcode - DW_OP_const1u);
	size_t size = (size_t)1 << (variant / 2);
	uint64_t sign = variant % 2 ? UINT64_C(1) << (8 * size - 1) : 0;
	return (cursor_uint(&e->c, size) ^ sign) - sign;
}

static void jump(struct evaluation *e, bool taken)
{
	int16_t distance = (int16_t)cursor_u16(&e->c);
	if (taken)
		cursor_seek(&e->c, cursor_offset(&e->c) + (uint64_t)distance);
}

static uint64_t binary(struct evaluation *e, uint8_t opcode)
{
	uint64_t b = pop(e);
	uint64_t a = pop(e);
	switch (opcode) {
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		if (b == UINT64_MAX) /* dividing the least number by -1 would trap */
			return -a;
		return b ? (uint64_t)((int64_t)a / (int64_t)b) : fail(e);
	case DW_OP_mod:
		return b ? a % b : fail(e);
	case DW_OP_shl:
		return b < WORD_BITS ? a << b : 0;
	case DW_OP_shr:
		return b < WORD_BITS ? a >> b : 0;
	case DW_OP_shra:
		return (uint64_t)((int64_t)a >> MIN(b, WORD_BITS - 1));
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	case DW_OP_gt:
		return (int64_t)a > (int64_t)b;
	case DW_OP_le:
		return (int64_t)a <= (int64_t)b;
	case DW_OP_lt:
		return (int64_t)a < (int64_t)b;
	default:
		return fail(e);
	}
}

/* For the operations that push one value. */
static uint64_t compute(struct evaluation *e, uint8_t opcode)
{
	switch (opcode) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return (uint64_t)(opcode - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_const8s:
		return sized_constant(e, opcode);
	case DW_OP_constu:
		return cursor_uleb(&e->c);
	case DW_OP_consts:
		return (uint64_t)cursor_sleb(&e->c);
	case DW_OP_breg0 ... DW_OP_breg31:
		return register_plus_offset(e, (uint64_t)(opcode - DW_OP_breg0));
	case DW_OP_bregx:
		return register_plus_offset(e, cursor_uleb(&e->c));
	case DW_OP_deref:
		return load(e, WORD_SIZE);
	case DW_OP_deref_size:
		return load(e, cursor_u8(&e->c));
	case DW_OP_dup:
		return peek(e, 0);
	case DW_OP_over:
		return peek(e, 1);
	case DW_OP_pick:
		return peek(e, cursor_u8(&e->c));
	case DW_OP_abs:
		return (int64_t)peek(e, 0) < 0 ? -pop(e) : pop(e);
	case DW_OP_neg:
		return -pop(e);
	case DW_OP_not:
		return ~pop(e);
	case DW_OP_plus_uconst:
		return pop(e) + cursor_uleb(&e->c);
	default:
		return binary(e, opcode);
	}
}

static void run_operation(struct evaluation *e, uint8_t opcode)
{
	if (opcode == DW_OP_drop)
		pop(e);
	else if (opcode == DW_OP_swap || opcode == DW_OP_rot)
		sink(e, opcode == DW_OP_swap ? 1 : 2);
	else if (opcode == DW_OP_skip || opcode == DW_OP_bra)
		jump(e, opcode == DW_OP_skip || pop(e));
	else if (opcode != DW_OP_nop)
		push(e, compute(e, opcode));
}

bool expression_evaluate(struct span block, const struct registers *registers, struct stack_memory *memory,
			 const uint64_t *initial, uint64_t *ret)
{
	uint64_t values[VALUE_LIMIT];
	struct cursor outer = cursor_over(block);
	struct evaluation e = { cursor_split(&outer, cursor_uleb(&outer)), registers, memory, values, 0 };
	if (initial)
		push(&e, *initial);
	for (size_t steps = 0; cursor_remaining(&e.c); steps++) {
		if (steps == EXPRESSION_STEP_LIMIT)
			return false;
		run_operation(&e, cursor_u8(&e.c));
	}
	*ret = pop(&e);
	return !cursor_failed(&e.c);
}
