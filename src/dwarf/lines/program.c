/* Running a line program, and keeping only the rows that cover a wanted address. */
#include "dwarf/worker.h"

struct registers {
	uint64_t address;
	uint64_t file_and_column; /* in one word, so that one mask sets either */
	uint32_t line;
	uint32_t discriminator;
};

#define FILE_SHIFT 32
#define COLUMN_MASK ((uint64_t)UINT32_MAX)
#define FILE_MASK (~COLUMN_MASK)

/* What an opcode does, as numbers to add and masks to apply. */
struct opcode {
	uint32_t address_step;
	uint32_t line_step;   /* modulo 2^32 */
	uint32_t line_mask;   /* of the operand, to add to the line */
	bool is_rare;         /* it does something else */
	uint64_t source_mask; /* the part of file_and_column that the operand replaces */
	uint64_t emit_mask;   /* all ones if it makes a row */
};

struct line_run {
	struct worker *worker;
	struct unit_table *table;
	struct filter filter;
	struct symv_error *err;
	struct cursor program;
	struct registers now;
	struct registers previous; /* the latest row */

	/* A row at or past this address ends one that is wanted, or starts a sequence. Others cost one comparison. */
	uint64_t threshold;
	size_t next_wanted;
	bool in_sequence;
	uint64_t sequence_start;
	struct sequence sequence;
	struct opcode opcodes[UINT8_MAX + 1];
};

static const struct registers initial_registers = { .file_and_column = UINT64_C(1) << FILE_SHIFT, .line = 1 };

static void want_from(struct line_run *run, uint64_t address)
{
	struct filter filter = run->filter;
	if (filter.addresses) {
		while (run->next_wanted < filter.count && filter.addresses[run->next_wanted] < address)
			run->next_wanted++;
		address = run->next_wanted < filter.count ? filter.addresses[run->next_wanted] : UINT64_MAX;
	}
	run->threshold = address + (address != UINT64_MAX);
}

static void start_sequence(struct line_run *run, uint64_t address)
{
	run->in_sequence = true;
	run->sequence_start = address;
	run->sequence = (struct sequence){ .first_row = run->table->rows.count,
					   .first_file = (uint32_t)(run->now.file_and_column >> FILE_SHIFT),
					   .first_line = run->now.line,
					   .twin = NO_TWIN };
	run->next_wanted = filter_rank(run->filter, address);
	if (is_code(run->worker->dwarf, address))
		want_from(run, address);
	else
		run->threshold = UINT64_MAX;
}

static void keep_row(struct line_run *run, const struct registers *row)
{
	const char *file;
	run->err = line_header_path(&run->worker->line_header, row->file_and_column >> FILE_SHIFT, &file);
	if (!run->err &&
	    !array_append(&run->table->rows, (struct row){ row->address, file, row->line,
							   (uint32_t)row->file_and_column, row->discriminator }))
		run->err = error_no_memory();
}

static void end_sequence(struct line_run *run, uint64_t end)
{
	struct unit_table *table = run->table;
	struct interval range = { run->sequence_start, end, (uint32_t)table->sequences.count };
	if (run->in_sequence && is_discarded(run->worker->dwarf, range)) {
		run->worker->discarded_end = MAX(run->worker->discarded_end, end);
		table->rows.count = run->sequence.first_row;
	}
	run->sequence.end = end;
	run->sequence.row_count = table->rows.count - run->sequence.first_row;
	if (run->in_sequence && run->sequence.row_count && !run->err &&
	    !(array_append(&table->sequences, run->sequence) && array_append(&run->worker->ranges, range)))
		run->err = error_no_memory();
	run->in_sequence = false;
	run->threshold = 0;
}

static void emit_row(struct line_run *run)
{
	uint64_t address = run->now.address;
	if (!run->in_sequence) {
		start_sequence(run, address);
	} else if (address >= run->threshold && address != UINT64_MAX && !run->err) {
		keep_row(run, &run->previous);
		want_from(run, address);
	}
	run->previous = run->now;
	run->now.discriminator = 0;
}

static void run_extended(struct line_run *run)
{
	struct cursor operands = cursor_split(&run->program, cursor_uleb(&run->program));
	switch (cursor_u8(&operands)) {
	case DW_LNE_set_discriminator:
		run->now.discriminator = (uint32_t)cursor_uleb(&operands);
		break;
	case DW_LNE_end_sequence:
		emit_row(run);
		end_sequence(run, run->now.address);
		run->now = initial_registers;
		break;
	case DW_LNE_set_address:
		run->now.address = cursor_uint(&operands, cursor_remaining(&operands));
		if (run->in_sequence && run->now.address < run->previous.address)
			end_sequence(run, run->previous.address);
		break;
	case DW_LNE_define_file:
		if (!line_header_add_file(&run->worker->line_header, cursor_string(&operands), &operands) && !run->err)
			run->err = error_no_memory();
		break;
	default:
		break;
	}
}

/* The bits of `chosen` where the mask is set, and the others of `other`. */
static inline uint64_t blend(uint64_t mask, uint64_t chosen, uint64_t other)
{
	return other ^ ((other ^ chosen) & mask);
}

static inline uint64_t with_operand(uint64_t file_and_column, const struct opcode *opcode, uint64_t operand)
{
	return blend(opcode->source_mask, operand << FILE_SHIFT | operand, file_and_column);
}

static void run_any_opcode(struct line_run *run)
{
	const struct line_header *header = &run->worker->line_header;
	struct cursor *c = &run->program;
	uint8_t code = cursor_u8(c);
	const struct opcode *opcode = &run->opcodes[code];
	run->now.address += opcode->address_step;
	run->now.line += opcode->line_step;
	if (opcode->emit_mask)
		emit_row(run);
	else if (code == DW_LNS_extended)
		run_extended(run);
	else if (opcode->source_mask)
		run->now.file_and_column = with_operand(run->now.file_and_column, opcode, (uint32_t)cursor_uleb(c));
	else if (code == DW_LNS_advance_pc)
		run->now.address += cursor_uleb(c) * header->instruction_size;
	else if (code == DW_LNS_advance_line)
		run->now.line += (uint32_t)cursor_sleb(c);
	else if (code == DW_LNS_fixed_advance_pc)
		run->now.address += cursor_u16(c);
	else if (opcode->is_rare)
		for (uint8_t i = header->operand_counts.data[code - 1]; i > 0; i--)
			cursor_uleb(c);
}

/*
 * Runs up to the next wanted row, rare opcode or operand of more than two bytes. The order of opcodes is nearly random,
 * so a switch would be mispredicted on most of them; this has no branch but the one that leaves.
 */
static void run_common_opcodes(struct line_run *run)
{
	const uint8_t *next = run->program.next;
	struct registers now = run->now;
	struct registers previous = run->previous;
	while (run->program.end - next >= 3) {
		const struct opcode *opcode = &run->opcodes[next[0]];
		uint64_t has_operand = (uint64_t)next[0] - DW_LNS_advance_pc <= DW_LNS_set_column - DW_LNS_advance_pc;
		uint64_t low = next[1];
		uint64_t high = next[2];
		uint64_t is_long = has_operand & low >> 7;
		uint64_t address = now.address + opcode->address_step;
		if (unlikely(opcode->is_rare | (is_long & high >> 7) | (address >= run->threshold)))
			break;
		uint64_t operand = (low & 0x7f) | (high << 7 & -is_long);
		uint64_t sign = blend(-is_long, 0x40 << 7, 0x40);
		next += 1 + has_operand + is_long;
		now.address = address;
		now.line += opcode->line_step + ((uint32_t)((operand ^ sign) - sign) & opcode->line_mask);
		now.file_and_column = with_operand(now.file_and_column, opcode, operand);

		uint64_t emits = opcode->emit_mask;
		previous.address = blend(emits, now.address, previous.address);
		previous.file_and_column = blend(emits, now.file_and_column, previous.file_and_column);
		previous.line = (uint32_t)blend(emits, now.line, previous.line);
		previous.discriminator &= (uint32_t)~emits;
	}
	run->program.next = next;
	run->now = now;
	run->previous = previous;
}

static void decode_opcodes(const struct line_header *header, struct opcode *ret)
{
	for (unsigned int code = 0; code < header->opcode_base; code++)
		ret[code] = (struct opcode){ .is_rare = true };
	ret[DW_LNS_copy] = (struct opcode){ .emit_mask = UINT64_MAX };
	ret[DW_LNS_advance_line] = (struct opcode){ .line_mask = UINT32_MAX };
	ret[DW_LNS_set_file] = (struct opcode){ .source_mask = FILE_MASK };
	ret[DW_LNS_set_column] = (struct opcode){ .source_mask = COLUMN_MASK };
	ret[DW_LNS_negate_stmt] = (struct opcode){ 0 };
	unsigned int instructions = 0;
	unsigned int lines = 0;
	for (unsigned int code = header->opcode_base; code <= UINT8_MAX; code++) {
		ret[code] = (struct opcode){ instructions * header->instruction_size,
					     (uint32_t)(header->line_base + (int)lines), .emit_mask = UINT64_MAX };
		if (++lines == header->line_range) {
			lines = 0;
			instructions++;
		}
	}
	ret[DW_LNS_const_add_pc] = (struct opcode){ ret[UINT8_MAX].address_step };
}

struct symv_error *read_lines(struct worker *worker, struct filter filter, struct unit_table *table)
{
	if (!cursor_remaining(&worker->line_header.program))
		return NULL;
	struct line_run run = { worker, table, filter, .program = worker->line_header.program,
				.now = initial_registers };
	decode_opcodes(&worker->line_header, run.opcodes);
	interval_array *ranges = &worker->ranges;
	ranges->count = 0;
	while (cursor_remaining(&run.program)) {
		run_any_opcode(&run);
		if (!run.now.discriminator)
			run_common_opcodes(&run);
	}
	TRY(run.err);
	if (cursor_failed(&run.program))
		return damage("a line program that is cut");
	if (!intervals_flatten(&worker->flattener, ranges->items, ranges->count, &table->sequence_map))
		return error_no_memory();
	const struct keyed *by_start = worker->flattener.order.items;
	for (size_t i = 1; i < ranges->count; i++)
		if (by_start[i - 1].key == by_start[i].key) {
			table->sequences.items[by_start[i - 1].value].twin = (uint32_t)by_start[i].value;
			table->has_twins = true;
		}
	return NULL;
}
