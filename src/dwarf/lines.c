/* Running a line program, and keeping only the rows that cover a wanted address. */
#include "dwarf/worker.h"

struct registers {
	uint64_t address;
	uint32_t file;
	uint32_t line;
	uint32_t column;
	uint32_t discriminator;
};

struct special_opcode {
	uint32_t address_step;
	uint32_t line_step; /* modulo 2^32 */
};

struct line_run {
	struct worker *worker;
	struct unit_table *table;
	struct filter filter;
	struct symv_error *err;

	/* A row at or past this address ends one that is wanted, or starts a sequence. Others cost one comparison. */
	uint64_t threshold;
	size_t next_wanted;
	bool in_sequence;
	uint64_t sequence_start;
	struct sequence sequence;
};

static const struct registers initial_registers = { .file = 1, .line = 1 };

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

static void start_sequence(struct line_run *run, uint64_t address, uint32_t line)
{
	run->in_sequence = true;
	run->sequence_start = address;
	run->sequence = (struct sequence){ .first_row = run->table->rows.count, .first_line = line, .twin = NO_TWIN };
	run->next_wanted = filter_rank(run->filter, address);
	if (is_code(run->worker->dwarf, address))
		want_from(run, address);
	else
		run->threshold = UINT64_MAX;
}

static void keep_row(struct line_run *run, const struct registers *row)
{
	const char *file;
	run->err = line_header_path(&run->worker->line_header, row->file, &file);
	if (!run->err && !array_append(&run->table->rows,
				       (struct row){ row->address, file, row->line, row->column, row->discriminator }))
		run->err = error_no_memory();
}

static void cross_threshold(struct line_run *run, struct registers previous, uint64_t address, uint32_t line)
{
	if (!run->in_sequence) {
		start_sequence(run, address, line);
	} else if (address != UINT64_MAX && !run->err) {
		keep_row(run, &previous);
		want_from(run, address);
	}
}

static void end_sequence(struct line_run *run, uint64_t end)
{
	struct unit_table *table = run->table;
	struct interval range = { run->sequence_start, end, (uint32_t)table->sequences.count };
	run->sequence.end = end;
	run->sequence.row_count = table->rows.count - run->sequence.first_row;
	if (run->in_sequence && run->sequence.row_count && !run->err &&
	    !(array_append(&table->sequences, run->sequence) && array_append(&run->worker->ranges, range)))
		run->err = error_no_memory();
	run->in_sequence = false;
	run->threshold = 0;
}

static inline void emit_row(struct line_run *run, struct registers *now, struct registers *previous)
{
	if (unlikely(now->address >= run->threshold))
		cross_threshold(run, *previous, now->address, now->line);
	*previous = *now;
	now->discriminator = 0;
}

static inline void run_extended(struct line_run *run, struct cursor *c, struct registers *now,
				struct registers *previous)
{
	struct cursor operands = cursor_split(c, cursor_uleb(c));
	switch (cursor_u8(&operands)) {
	case DW_LNE_set_discriminator:
		now->discriminator = (uint32_t)cursor_uleb(&operands);
		break;
	case DW_LNE_end_sequence:
		emit_row(run, now, previous);
		end_sequence(run, now->address);
		*now = initial_registers;
		break;
	case DW_LNE_set_address:
		now->address = cursor_uint(&operands, cursor_remaining(&operands));
		if (run->in_sequence && now->address < previous->address)
			end_sequence(run, previous->address);
		break;
	case DW_LNE_define_file:
		if (!line_header_add_file(&run->worker->line_header, cursor_string(&operands), &operands) && !run->err)
			run->err = error_no_memory();
		break;
	default:
		break;
	}
}

static void decode_special_opcodes(const struct line_header *header, struct special_opcode *ret)
{
	unsigned int instructions = 0;
	unsigned int lines = 0;
	for (unsigned int opcode = header->opcode_base; opcode <= UINT8_MAX; opcode++) {
		ret[opcode] = (struct special_opcode){ instructions * header->instruction_size,
						       (uint32_t)(header->line_base + (int)lines) };
		if (++lines == header->line_range) {
			lines = 0;
			instructions++;
		}
	}
}

/* False if the program is cut. */
static bool run_program(struct line_run *run, const struct line_header *header)
{
	struct special_opcode specials[UINT8_MAX + 1];
	decode_special_opcodes(header, specials);
	struct cursor c = header->program;
	struct registers now = initial_registers;
	struct registers previous = initial_registers;
	const uint8_t opcode_base = header->opcode_base;
	while (cursor_remaining(&c)) {
		uint8_t opcode = cursor_u8(&c);
		if (opcode >= opcode_base) {
			now.address += specials[opcode].address_step;
			now.line += specials[opcode].line_step;
			emit_row(run, &now, &previous);
			continue;
		}
		switch (opcode) {
		case DW_LNS_extended:
			run_extended(run, &c, &now, &previous);
			break;
		case DW_LNS_copy:
			emit_row(run, &now, &previous);
			break;
		case DW_LNS_advance_pc:
			now.address += cursor_uleb(&c) * header->instruction_size;
			break;
		case DW_LNS_advance_line:
			now.line += (uint32_t)cursor_sleb(&c);
			break;
		case DW_LNS_set_file:
			now.file = (uint32_t)cursor_uleb(&c);
			break;
		case DW_LNS_set_column:
			now.column = (uint32_t)cursor_uleb(&c);
			break;
		case DW_LNS_negate_stmt:
			break;
		case DW_LNS_const_add_pc:
			now.address += specials[UINT8_MAX].address_step;
			break;
		case DW_LNS_fixed_advance_pc:
			now.address += cursor_u16(&c);
			break;
		default:
			for (uint8_t i = header->operand_counts.data[opcode - 1]; i > 0; i--)
				cursor_uleb(&c);
		}
	}
	return !cursor_failed(&c);
}

struct symv_error *read_lines(struct worker *worker, struct filter filter, struct unit_table *table)
{
	if (!cursor_remaining(&worker->line_header.program))
		return NULL;
	struct line_run run = { worker, table, filter };
	interval_array *ranges = &worker->ranges;
	ranges->count = 0;
	bool whole = run_program(&run, &worker->line_header);
	TRY(run.err);
	if (!whole)
		return damage("a line program that is cut");
	if (!intervals_flatten(&worker->flattener, ranges->items, ranges->count, &table->sequence_map))
		return error_no_memory();
	const struct keyed *by_start = worker->flattener.order.items;
	for (size_t i = 1; i < ranges->count; i++)
		if (by_start[i - 1].key == by_start[i].key)
			table->sequences.items[by_start[i - 1].value].twin = (uint32_t)by_start[i].value;
	return NULL;
}
