#include "stack/cfi/frame_program.h"

#include <elf.h>

enum frame_instruction {
	DW_CFA_nop = 0x00,
	DW_CFA_set_loc = 0x01,
	DW_CFA_advance_loc1 = 0x02,
	DW_CFA_advance_loc2 = 0x03,
	DW_CFA_advance_loc4 = 0x04,
	DW_CFA_offset_extended = 0x05,
	DW_CFA_restore_extended = 0x06,
	DW_CFA_undefined = 0x07,
	DW_CFA_same_value = 0x08,
	DW_CFA_register = 0x09,
	DW_CFA_remember_state = 0x0a,
	DW_CFA_restore_state = 0x0b,
	DW_CFA_def_cfa = 0x0c,
	DW_CFA_def_cfa_register = 0x0d,
	DW_CFA_def_cfa_offset = 0x0e,
	DW_CFA_def_cfa_expression = 0x0f,
	DW_CFA_expression = 0x10,
	DW_CFA_offset_extended_sf = 0x11,
	DW_CFA_def_cfa_sf = 0x12,
	DW_CFA_def_cfa_offset_sf = 0x13,
	DW_CFA_val_offset = 0x14,
	DW_CFA_val_offset_sf = 0x15,
	DW_CFA_val_expression = 0x16,
	DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
	DW_CFA_AARCH64_negate_ra_state = 0x2d,
	DW_CFA_GNU_args_size = 0x2e,
	DW_CFA_GNU_negative_offset_extended = 0x2f,
	/* These hold their first operand in the low six bits. */
	DW_CFA_advance_loc = 0x40,
	DW_CFA_offset = 0x80,
	DW_CFA_restore = 0xc0,
	EMBEDDED_OPERAND_MASK = 0x3f,
};

enum {
	REMEMBERED_ROW_LIMIT = 16,
	PROGRAM_SIZE_LIMIT = 1 << 20,
};

struct row {
	struct recovery cfa;
	int32_t cfa_offset; /* outlasts a CFA expression, after which assembly code names only the register again */
	bool signed_return;
	struct recovery registers[REGISTER_COUNT];
};

struct program {
	const struct machine *machine;
	const struct frame_section *section;
	const struct frame_entry *entry;
	struct cursor c;
	uint64_t location;
	struct row row;
	struct row initial;
	struct row *remembered;
	size_t remembered_count;
};

static int32_t narrow(struct program *p, int64_t value)
{
	if (value != (int32_t)value)
		cursor_fail(&p->c);
	return (int32_t)value;
}

static int32_t scaled(struct program *p, int64_t factor)
{
	return narrow(p, (int64_t)narrow(p, factor) * narrow(p, p->entry->data_alignment));
}

static int64_t read_unsigned(struct program *p)
{
	return (int64_t)cursor_uleb(&p->c);
}

/* A register that we do not follow becomes one whose value is never known. */
static uint8_t read_source(struct program *p)
{
	uint64_t number = cursor_uleb(&p->c);
	return (uint8_t)MIN(number, REGISTER_COUNT);
}

/* Skips the expression, and gives the offset of its size in the section. */
static int32_t read_expression(struct program *p)
{
	int32_t offset = narrow(p, p->c.next - p->section->bytes.data);
	cursor_skip(&p->c, cursor_uleb(&p->c));
	return offset;
}

static void set_recovery(struct program *p, uint64_t number, enum recovery_kind kind, int32_t operand)
{
	if (number <= p->machine->program_counter)
		p->row.registers[number] = (struct recovery){ (uint8_t)kind, (uint8_t)number, 0, operand };
}

static void restore_recovery(struct program *p, uint64_t number)
{
	if (number < REGISTER_COUNT)
		p->row.registers[number] = p->initial.registers[number];
}

static void run_register_instruction(struct program *p, uint8_t opcode)
{
	uint64_t number = cursor_uleb(&p->c);
	switch (opcode) {
	case DW_CFA_offset_extended:
		return set_recovery(p, number, RECOVER_AT_CFA, scaled(p, read_unsigned(p)));
	case DW_CFA_offset_extended_sf:
		return set_recovery(p, number, RECOVER_AT_CFA, scaled(p, cursor_sleb(&p->c)));
	case DW_CFA_GNU_negative_offset_extended:
		return set_recovery(p, number, RECOVER_AT_CFA, scaled(p, -(int64_t)narrow(p, read_unsigned(p))));
	case DW_CFA_val_offset:
		return set_recovery(p, number, RECOVER_CFA, scaled(p, read_unsigned(p)));
	case DW_CFA_val_offset_sf:
		return set_recovery(p, number, RECOVER_CFA, scaled(p, cursor_sleb(&p->c)));
	case DW_CFA_expression:
		return set_recovery(p, number, RECOVER_AT_EXPRESSION, read_expression(p));
	case DW_CFA_val_expression:
		return set_recovery(p, number, RECOVER_EXPRESSION, read_expression(p));
	case DW_CFA_undefined:
		return set_recovery(p, number, RECOVER_UNDEFINED, 0);
	case DW_CFA_same_value:
		return set_recovery(p, number, RECOVER_UNCHANGED, 0);
	case DW_CFA_restore_extended:
		return restore_recovery(p, number);
	case DW_CFA_register: {
		uint8_t source = read_source(p);
		if (number <= p->machine->program_counter)
			p->row.registers[number] = (struct recovery){ RECOVER_REGISTER, (uint8_t)number, source, 0 };
		return;
	}
	default:
		cursor_fail(&p->c);
	}
}

static bool run_cfa_instruction(struct program *p, uint8_t opcode)
{
	struct row *row = &p->row;
	if (opcode == DW_CFA_def_cfa_expression) {
		row->cfa = (struct recovery){ .kind = RECOVER_EXPRESSION, .operand = read_expression(p) };
		return true;
	}
	bool has_register =
		opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_register;
	if (has_register)
		row->cfa = (struct recovery){ .kind = RECOVER_REGISTER, .source = read_source(p) };
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		row->cfa_offset = narrow(p, read_unsigned(p));
	else if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
		row->cfa_offset = scaled(p, cursor_sleb(&p->c));
	else if (!has_register)
		return false;
	if (row->cfa.kind == RECOVER_REGISTER)
		row->cfa.operand = row->cfa_offset;
	return true;
}

static void advance(struct program *p, uint64_t steps)
{
	p->location += steps * p->entry->code_alignment;
}

static void run_instruction(struct program *p, uint8_t opcode)
{
	uint8_t embedded = opcode & EMBEDDED_OPERAND_MASK;
	switch (opcode > EMBEDDED_OPERAND_MASK ? opcode - embedded : opcode) {
	case DW_CFA_nop:
		return;
	case DW_CFA_advance_loc:
		return advance(p, embedded);
	case DW_CFA_advance_loc1:
		return advance(p, cursor_u8(&p->c));
	case DW_CFA_advance_loc2:
		return advance(p, cursor_u16(&p->c));
	case DW_CFA_advance_loc4:
		return advance(p, cursor_u32(&p->c));
	case DW_CFA_set_loc:
		p->location = frame_section_pointer(p->section, &p->c, p->entry->pointer_encoding);
		return;
	case DW_CFA_offset:
		return set_recovery(p, embedded, RECOVER_AT_CFA, scaled(p, read_unsigned(p)));
	case DW_CFA_restore:
		return restore_recovery(p, embedded);
	case DW_CFA_remember_state:
		if (p->remembered_count == REMEMBERED_ROW_LIMIT)
			return cursor_fail(&p->c);
		p->remembered[p->remembered_count++] = p->row;
		return;
	case DW_CFA_restore_state:
		if (p->remembered_count == 0)
			return cursor_fail(&p->c);
		p->row = p->remembered[--p->remembered_count];
		return;
	case DW_CFA_AARCH64_negate_ra_state:
	case DW_CFA_AARCH64_negate_ra_state_with_pc:
		if (p->machine->elf_machine != EM_AARCH64)
			return cursor_fail(&p->c);
		p->row.signed_return = !p->row.signed_return;
		return;
	case DW_CFA_GNU_args_size:
		cursor_uleb(&p->c);
		return;
	default:
		if (!run_cfa_instruction(p, opcode))
			run_register_instruction(p, opcode);
	}
}

static bool run(struct program *p, struct span instructions, elf_vaddr address)
{
	p->c = cursor_over(span_head(instructions, PROGRAM_SIZE_LIMIT));
	while (cursor_remaining(&p->c) && p->location <= address.value)
		run_instruction(p, cursor_u8(&p->c));
	return !cursor_failed(&p->c) && (p->location > address.value || instructions.size <= PROGRAM_SIZE_LIMIT);
}

static bool has_frame_record(const struct machine *machine, const struct row *row)
{
	const struct recovery *frame_pointer = &row->registers[machine->frame_pointer];
	const struct recovery *return_address = &row->registers[machine->return_address];
	/* A function that realigns its stack describes the record by an expression. */
	if (frame_pointer->kind == RECOVER_AT_EXPRESSION)
		return true;
	if (frame_pointer->kind != RECOVER_AT_CFA || return_address->kind != RECOVER_AT_CFA ||
	    (int64_t)return_address->operand - frame_pointer->operand != machine->word_size)
		return false;
	/* arm64 code keeps describing its frame by the stack pointer. */
	return machine_has_link_register(machine) ||
	       (row->cfa.kind == RECOVER_REGISTER && row->cfa.source == machine->frame_pointer);
}

static void compile_row(const struct program *p, struct rule *ret)
{
	const struct row *row = &p->row;
	uint8_t return_register = (uint8_t)p->entry->return_register;
	*ret = (struct rule){
		.kind = row->registers[return_register].kind == RECOVER_UNDEFINED ? RULE_OUTERMOST : RULE_STEP,
		.return_register = return_register,
		.cfa = row->cfa,
		.expressions = &p->section->bytes,
	};
	if (p->entry->is_signal_frame)
		ret->flags |= RULE_SIGNAL_FRAME;
	else if (has_frame_record(p->machine, row))
		ret->flags |= RULE_FRAME_RECORD;
	if (row->signed_return)
		ret->flags |= RULE_SIGNED_RETURN;
	for (size_t i = 0; i < REGISTER_COUNT; i++) {
		if (row->registers[i].kind != RECOVER_UNCHANGED)
			ret->recoveries[ret->recovery_count++] = row->registers[i];
	}
}

void frame_program_compile(const struct machine *machine, const struct frame_section *section,
			   const struct frame_entry *entry, elf_vaddr address, struct rule *ret)
{
	struct row remembered[REMEMBERED_ROW_LIMIT];
	struct program program = {
		.machine = machine,
		.section = section,
		.entry = entry,
		.location = entry->start.value,
		.remembered = remembered,
	};
	*ret = (struct rule){ .kind = RULE_CORRUPT };
	if (entry->return_register >= REGISTER_COUNT || !run(&program, entry->initial_instructions, address))
		return;
	program.initial = program.row;
	if (run(&program, entry->instructions, address))
		compile_row(&program, ret);
}
