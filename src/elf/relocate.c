/* The relocations that debug sections use. Others, such as those for thread-local variables, are left alone. */
#include "elf/loaded_section.h"
#include "elf/symbols.h"

enum operation {
	SET,
	ADD,
	SUBTRACT,
};

enum {
	/* In place of a number of bits: a ULEB128 that keeps its length. */
	ULEB = 0,
	/* Newer than Debian 12's elf.h. */
	RISCV_SET_ULEB128 = 60,
	RISCV_SUB_ULEB128 = 61,
	LARCH_ADD6 = 105,
	LARCH_SUB6 = 106,
	LARCH_ADD_ULEB128 = 107,
	LARCH_SUB_ULEB128 = 108,
};

struct rule {
	uint16_t machine;
	uint16_t type;
	uint8_t operation; /* enum operation */
	uint8_t bits;
};

static const struct rule rules[] = {
	{ EM_X86_64, R_X86_64_32, SET, 32 },
	{ EM_X86_64, R_X86_64_64, SET, 64 },
	{ EM_X86_64, R_X86_64_32S, SET, 32 },
	{ EM_AARCH64, R_AARCH64_ABS32, SET, 32 },
	{ EM_AARCH64, R_AARCH64_ABS64, SET, 64 },
	{ EM_386, R_386_32, SET, 32 },
	{ EM_ARM, R_ARM_ABS32, SET, 32 },
	{ EM_PPC, R_PPC_ADDR32, SET, 32 },
	{ EM_PPC64, R_PPC64_ADDR32, SET, 32 },
	{ EM_PPC64, R_PPC64_ADDR64, SET, 64 },
	{ EM_S390, R_390_32, SET, 32 },
	{ EM_S390, R_390_64, SET, 64 },
	{ EM_MIPS, R_MIPS_32, SET, 32 },
	{ EM_MIPS, R_MIPS_64, SET, 64 },
	{ EM_BPF, R_BPF_64_64 + 1, SET, 64 }, /* R_BPF_64_ABS64 */
	{ EM_BPF, R_BPF_64_64 + 2, SET, 32 }, /* R_BPF_64_ABS32 */
	{ EM_RISCV, R_RISCV_32, SET, 32 },
	{ EM_RISCV, R_RISCV_64, SET, 64 },
	{ EM_RISCV, R_RISCV_SET6, SET, 6 },
	{ EM_RISCV, R_RISCV_SET8, SET, 8 },
	{ EM_RISCV, R_RISCV_SET16, SET, 16 },
	{ EM_RISCV, R_RISCV_SET32, SET, 32 },
	{ EM_RISCV, RISCV_SET_ULEB128, SET, ULEB },
	{ EM_RISCV, R_RISCV_ADD8, ADD, 8 },
	{ EM_RISCV, R_RISCV_ADD16, ADD, 16 },
	{ EM_RISCV, R_RISCV_ADD32, ADD, 32 },
	{ EM_RISCV, R_RISCV_ADD64, ADD, 64 },
	{ EM_RISCV, R_RISCV_SUB6, SUBTRACT, 6 },
	{ EM_RISCV, R_RISCV_SUB8, SUBTRACT, 8 },
	{ EM_RISCV, R_RISCV_SUB16, SUBTRACT, 16 },
	{ EM_RISCV, R_RISCV_SUB32, SUBTRACT, 32 },
	{ EM_RISCV, R_RISCV_SUB64, SUBTRACT, 64 },
	{ EM_RISCV, RISCV_SUB_ULEB128, SUBTRACT, ULEB },
	{ EM_LOONGARCH, R_LARCH_32, SET, 32 },
	{ EM_LOONGARCH, R_LARCH_64, SET, 64 },
	{ EM_LOONGARCH, LARCH_ADD6, ADD, 6 },
	{ EM_LOONGARCH, R_LARCH_ADD8, ADD, 8 },
	{ EM_LOONGARCH, R_LARCH_ADD16, ADD, 16 },
	{ EM_LOONGARCH, R_LARCH_ADD32, ADD, 32 },
	{ EM_LOONGARCH, R_LARCH_ADD64, ADD, 64 },
	{ EM_LOONGARCH, LARCH_ADD_ULEB128, ADD, ULEB },
	{ EM_LOONGARCH, LARCH_SUB6, SUBTRACT, 6 },
	{ EM_LOONGARCH, R_LARCH_SUB8, SUBTRACT, 8 },
	{ EM_LOONGARCH, R_LARCH_SUB16, SUBTRACT, 16 },
	{ EM_LOONGARCH, R_LARCH_SUB32, SUBTRACT, 32 },
	{ EM_LOONGARCH, R_LARCH_SUB64, SUBTRACT, 64 },
	{ EM_LOONGARCH, LARCH_SUB_ULEB128, SUBTRACT, ULEB },
};

static const struct rule *first_rule_for(uint16_t machine)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		if (rules[i].machine == machine)
			return &rules[i];
	return NULL;
}

static const struct rule *find_rule(const struct rule *first, uint32_t type)
{
	for (const struct rule *rule = first; rule < rules + ARRAY_SIZE(rules) && rule->machine == first->machine;
	     rule++)
		if (rule->type == type)
			return rule;
	return NULL;
}

/* False if the place does not hold the whole field. */
static bool apply(const struct elf *elf, enum operation operation, unsigned int bits, uint64_t operand, uint8_t *place,
		  size_t room)
{
	enum {
		LONGEST_FIELD = 10
	};
	struct cursor c = elf_cursor(elf, span_of(place, MIN(room, LONGEST_FIELD)));
	uint64_t old = bits == ULEB ? cursor_uleb(&c) : cursor_uint(&c, (bits + 7) / 8);
	if (cursor_failed(&c))
		return false;
	uint64_t value = operation == SET ? operand : operation == ADD ? old + operand : old - operand;
	size_t size = cursor_offset(&c);
	if (bits == ULEB) {
		for (size_t i = 0; i < size; i++, value >>= 7)
			place[i] = (uint8_t)((value & 0x7f) | (place[i] & 0x80));
		return true;
	}
	uint64_t mask = UINT64_MAX >> (64 - bits);
	value = (value & mask) | (old & ~mask);
	for (size_t i = 0; i < size; i++, value >>= 8)
		place[elf->big_endian ? size - 1 - i : i] = (uint8_t)value;
	return true;
}

struct symv_error *elf_relocate(const struct elf *elf, const struct elf_section *relocations, uint8_t *data,
				size_t size)
{
	const struct rule *machine_rules = first_rule_for(elf->machine);
	if (!machine_rules)
		return error_new(SYMV_ERROR_UNSUPPORTED, "the relocations of machine %u are unknown", elf->machine);
	struct elf_symbols symbols =
		elf_symbols_in(elf, relocations->link < elf->section_count ? &elf->sections[relocations->link] : NULL);
	struct cursor c = elf_cursor(elf, elf_section_raw(elf, relocations));
	if (cursor_remaining(&c) != relocations->size)
		return error_new(SYMV_ERROR_CORRUPT, "its relocations run past the end of the file");

	for (struct elf_relocation relocation; elf_next_relocation(elf, relocations, &c, &relocation);) {
		const struct rule *rule = find_rule(machine_rules, relocation.type);
		if (!rule)
			continue;
		/* Without an explicit addend, the field holds it. */
		enum operation operation = relocations->type == SHT_REL ? ADD : rule->operation;
		if (relocation.symbol >= symbols.count || relocation.offset >= size ||
		    !apply(elf, operation, rule->bits,
			   elf_symbol_at(&symbols, relocation.symbol).value + relocation.addend,
			   data + relocation.offset, size - (size_t)relocation.offset))
			return error_new(SYMV_ERROR_CORRUPT, "a relocation points outside it or the symbol table");
	}
	blob_release_pages(elf->blob, elf_section_raw(elf, relocations));
	return NULL;
}
