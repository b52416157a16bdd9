#include "log/kernel/code_text.h"

#include <inttypes.h>

enum {
	LONGEST_INSTRUCTION = 15,
	/* The true address is not known. At this one no target wraps around, even with 32 bits. */
	MADE_UP_ADDRESS = 0x40000000,
};

static void decode_at(struct disasm *disasm, const struct log_code *code, size_t at, size_t end,
		      struct instruction *ret)
{
	disasm_decode(disasm, span_of(code->bytes + at, end - at), MADE_UP_ADDRESS + at, ret);
}

/*
 * x86's bytes start anywhere in an instruction. Readings from different starts soon fall into step, so this is the
 * first place through which all pass that end at the PC.
 */
static size_t first_certain_start(struct disasm *disasm, const struct log_code *code, const struct log_frame *pc)
{
	if (code->word_size > 1)
		return 0;
	if (pc->symbol.size && pc->offset <= code->pc)
		return code->pc - pc->offset;
	size_t next[LOG_CODE_LIMIT], passes[LOG_CODE_LIMIT] = { 0 }, readings = 0;
	bool ends_at_pc[LOG_CODE_LIMIT] = { 0 };
	ends_at_pc[code->pc] = true;
	for (size_t at = code->pc; at-- > 0;) {
		struct instruction instruction;
		decode_at(disasm, code, at, code->pc, &instruction);
		next[at] = at + instruction.size;
		ends_at_pc[at] = instruction.kind != INSTRUCTION_BYTES && ends_at_pc[next[at]];
	}
	for (size_t start = 0; start < MIN(code->pc, LONGEST_INSTRUCTION); start++) {
		readings += ends_at_pc[start];
		for (size_t at = start; ends_at_pc[start] && at < code->pc; at = next[at])
			passes[at]++;
	}
	size_t first = 0;
	while (first < code->pc && (readings == 0 || passes[first] < readings))
		first++;
	return first;
}

static void format_instruction(struct buffer *out, const struct instruction *instruction, size_t at,
			       const struct log_code *code, const struct log_frame *pc)
{
	const char *target = instruction->has_target ? strrchr(instruction->text, ' ') : NULL;
	if (!target) {
		buffer_text(out, instruction->text);
		return;
	}
	buffer_append(out, span_of(instruction->text, (size_t)(target - instruction->text) + 1));
	uint64_t offset = instruction->target - MADE_UP_ADDRESS - code->pc + pc->offset;
	int64_t distance = (int64_t)(instruction->target - MADE_UP_ADDRESS - at);
	if (pc->symbol.size && offset < pc->size)
		buffer_printf(out, "%.*s+0x%" PRIx64, SPAN_ARGS(pc->symbol), offset);
	else
		buffer_printf(out, ".%c0x%" PRIx64, distance < 0 ? '-' : '+', (uint64_t)imaxabs(distance));
}

static void format_bytes(struct buffer *out, const struct log_code *code, size_t at, size_t end)
{
	for (size_t i = at; i < end; i++)
		buffer_printf(out, "%s0x%02x", i == at ? ".byte " : ", ", code->bytes[i]);
}

void log_format_code(struct buffer *out, struct disasm *disasm, const struct log_code *code, const struct log_frame *pc)
{
	size_t at = first_certain_start(disasm, code, pc);
	if (at)
		buffer_text(out, "...; ");
	while (at < code->size) {
		size_t end = at < code->pc ? code->pc : code->size;
		struct instruction instruction;
		decode_at(disasm, code, at, end, &instruction);
		/* After x86 bytes that do not decode, as at the line's cut end, nothing tells where an instruction
		 * starts. */
		if (instruction.kind == INSTRUCTION_BYTES && code->word_size == 1) {
			format_bytes(out, code, at, end);
			instruction.size = end - at;
		} else {
			format_instruction(out, &instruction, at, code, pc);
		}
		if (at == code->pc)
			buffer_text(out, " <-- faulting instruction");
		at += instruction.size;
		if (at < code->size)
			buffer_text(out, "; ");
	}
}
