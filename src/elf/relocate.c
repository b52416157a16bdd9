/* The relocations that debug sections use. Any other costs its section, whose numbers would be wrong without it. */
#include "elf/loaded_section.h"
#include "elf/symbols.h"

enum operation {
	SET,
	ADD,
	SUBTRACT,
	IGNORE, /* it places a variable, and those are not read */
};

enum {
	/* In place of a number of bits: a ULEB128 that keeps its length. */
	ULEB = 0,
	/* Newer than Debian 12's elf.h. */
	SECTION_TYPE_CREL = 0x40000014,
	RISCV_SET_ULEB128 = 60,
	RISCV_SUB_ULEB128 = 61,
	LARCH_ADD6 = 105,
	LARCH_SUB6 = 106,
	LARCH_ADD_ULEB128 = 107,
	LARCH_SUB_ULEB128 = 108,
	/* On every machine. */
	RELOCATION_NONE = 0,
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
	{ EM_X86_64, R_X86_64_DTPOFF32, IGNORE },
	{ EM_X86_64, R_X86_64_DTPOFF64, IGNORE },
	{ EM_AARCH64, R_AARCH64_ABS32, SET, 32 },
	{ EM_AARCH64, R_AARCH64_ABS64, SET, 64 },
	{ EM_AARCH64, R_AARCH64_TLS_DTPREL, IGNORE },
	{ EM_386, R_386_32, SET, 32 },
	{ EM_386, R_386_TLS_LDO_32, IGNORE },
	{ EM_ARM, R_ARM_ABS32, SET, 32 },
	{ EM_ARM, R_ARM_TLS_LDO32, IGNORE },
	{ EM_ARM, R_ARM_SBREL32, IGNORE },
	{ EM_PPC, R_PPC_ADDR32, SET, 32 },
	{ EM_PPC, R_PPC_DTPREL32, IGNORE },
	{ EM_PPC64, R_PPC64_ADDR32, SET, 32 },
	{ EM_PPC64, R_PPC64_ADDR64, SET, 64 },
	{ EM_PPC64, R_PPC64_DTPREL64, IGNORE },
	{ EM_S390, R_390_32, SET, 32 },
	{ EM_S390, R_390_64, SET, 64 },
	{ EM_S390, R_390_TLS_LDO32, IGNORE },
	{ EM_S390, R_390_TLS_LDO64, IGNORE },
	{ EM_MIPS, R_MIPS_32, SET, 32 },
	{ EM_MIPS, R_MIPS_64, SET, 64 },
	{ EM_MIPS, R_MIPS_TLS_DTPREL32, IGNORE },
	{ EM_MIPS, R_MIPS_TLS_DTPREL64, IGNORE },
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
	{ EM_RISCV, R_RISCV_TLS_DTPREL32, IGNORE },
	{ EM_RISCV, R_RISCV_TLS_DTPREL64, IGNORE },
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
	{ EM_LOONGARCH, R_LARCH_TLS_DTPREL32, IGNORE },
	{ EM_LOONGARCH, R_LARCH_TLS_DTPREL64, IGNORE },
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

/* A section of relocations. In a compact one (CREL), each entry holds its differences from the one before. */
struct relocation_list {
	const struct elf *elf;
	const struct elf_section *section;
	struct cursor c;
	bool has_addends;
	uint64_t compact_count; /* of the entries that are left */
	unsigned int compact_shift;
	struct elf_relocation current;
};

static struct symv_error *open_list(const struct elf *elf, const struct elf_section *section,
				    struct relocation_list *ret)
{
	*ret = (struct relocation_list){
		.elf = elf,
		.section = section,
		.c = elf_cursor(elf, elf_section_raw(elf, section)),
		.has_addends = section->type == SHT_RELA,
	};
	if (section->type != SHT_REL && section->type != SHT_RELA && section->type != SECTION_TYPE_CREL)
		return error_new(SYMV_ERROR_UNSUPPORTED, "its relocations are of the unknown kind %#x", section->type);
	if (elf_section_is_compressed(section))
		return error_new(SYMV_ERROR_UNSUPPORTED, "its relocations are compressed");
	if (cursor_remaining(&ret->c) != section->size)
		return error_new(SYMV_ERROR_CORRUPT, "its relocations run past the end of the file");
	if (section->type == SECTION_TYPE_CREL) {
		uint64_t header = cursor_uleb(&ret->c);
		ret->compact_count = header >> 3;
		ret->has_addends = header & 4;
		ret->compact_shift = header & 3;
	}
	return NULL;
}

static void read_compact(struct relocation_list *list)
{
	struct elf_relocation *current = &list->current;
	unsigned int flag_bits = list->has_addends ? 3 : 2;
	uint8_t first = cursor_u8(&list->c);
	uint64_t step = (uint64_t)(first & 0x7f) >> flag_bits;
	if (first & 0x80)
		step |= cursor_uleb(&list->c) << (7 - flag_bits);
	current->offset += step << list->compact_shift;
	if (!list->elf->is_64)
		current->offset &= UINT32_MAX;
	if (first & 1)
		current->symbol += (uint32_t)cursor_sleb(&list->c);
	if (first & 2)
		current->type += (uint32_t)cursor_sleb(&list->c);
	if ((first & 4) && list->has_addends)
		current->addend += (uint64_t)cursor_sleb(&list->c);
}

/* False at the end; the cursor has failed if that came too early. */
static bool advance(struct relocation_list *list)
{
	if (list->section->type != SECTION_TYPE_CREL)
		return cursor_remaining(&list->c) &&
		       elf_next_relocation(list->elf, list->section, &list->c, &list->current);
	if (!list->compact_count--)
		return false;
	read_compact(list);
	return !cursor_failed(&list->c);
}

struct symv_error *elf_relocate(const struct elf *elf, const struct elf_section *relocations, uint8_t *data,
				size_t size)
{
	const struct rule *machine_rules = first_rule_for(elf->machine);
	if (!machine_rules)
		return error_new(SYMV_ERROR_UNSUPPORTED, "the relocations of machine %u are unknown", elf->machine);
	struct elf_symbols symbols =
		elf_symbols_in(elf, relocations->link < elf->section_count ? &elf->sections[relocations->link] : NULL);
	struct relocation_list list;
	TRY(open_list(elf, relocations, &list));
	while (advance(&list)) {
		struct elf_relocation relocation = list.current;
		const struct rule *rule = find_rule(machine_rules, relocation.type);
		if (!rule && relocation.type != RELOCATION_NONE)
			return error_new(SYMV_ERROR_UNSUPPORTED, "relocation type %u is unknown", relocation.type);
		if (!rule || rule->operation == IGNORE)
			continue;
		/* Without an explicit addend, the field holds it. */
		enum operation operation = list.has_addends ? rule->operation : ADD;
		if (relocation.symbol >= symbols.count || relocation.offset >= size ||
		    !apply(elf, operation, rule->bits,
			   elf_symbol_at(&symbols, relocation.symbol).value + relocation.addend,
			   data + relocation.offset, size - (size_t)relocation.offset))
			return error_new(SYMV_ERROR_CORRUPT, "a relocation points outside it or the symbol table");
	}
	if (cursor_failed(&list.c))
		return error_new(SYMV_ERROR_CORRUPT, "its relocations are cut");
	blob_release_pages(elf->blob, elf_section_raw(elf, relocations));
	return NULL;
}
