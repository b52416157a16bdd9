#include "symbols/plt_stubs.h"

#include "elf/symbols.h"

struct plt {
	const struct elf *elf;
	const struct elf_section *section;
	uint64_t got;                          /* what i386 keeps in %ebx */
	const struct elf_section *relocations; /* those that lazy stubs count */
};

/* Reads the stub that starts at the cursor, and sets its slot and end. False if none starts there. */
typedef bool stub_decoder(const struct plt *plt, struct cursor *c, struct plt_stub *stub);

static uint64_t here(const struct plt *plt, const struct cursor *c)
{
	return plt->section->address + cursor_offset(c);
}

static uint64_t sign_extend(uint64_t value, unsigned int bits)
{
	uint64_t sign = UINT64_C(1) << (bits - 1);
	return (value ^ sign) - sign;
}

static bool skip_bytes(struct cursor *c, const char *bytes)
{
	bool present = span_starts_with(cursor_rest(c), bytes);
	if (present)
		cursor_skip(c, strlen(bytes));
	return present;
}

/* x86-64 pushes the index of the relocation, and i386 its offset. */
static uint64_t slot_of_lazy_stub(const struct plt *plt, uint64_t pushed)
{
	if (!plt->relocations)
		return 0;
	struct cursor c = elf_cursor(plt->elf, elf_section_raw(plt->elf, plt->relocations));
	cursor_skip(&c, plt->elf->machine == EM_386 ? pushed : pushed * plt->relocations->entry_size);
	struct elf_relocation relocation;
	return elf_next_relocation(plt->elf, plt->relocations, &c, &relocation) ? relocation.offset : 0;
}

static bool decode_x86(const struct plt *plt, struct cursor *c, struct plt_stub *stub)
{
	enum {
		SHORT_STUB = 8,
		LONG_STUB = 16
	};
	bool tracked = skip_bytes(c, "\xf3\x0f\x1e\xfa") || skip_bytes(c, "\xf3\x0f\x1e\xfb"); /* endbr64, endbr32 */
	if (skip_bytes(c, "\x41\xbb") || skip_bytes(c, "\xb9")) /* mov $index, %r11d or %ecx */
		cursor_skip(c, sizeof(uint32_t));
	skip_bytes(c, "\xf2");           /* bnd */
	if (skip_bytes(c, "\xff\x25")) { /* jmp *slot(%rip), or jmp *slot */
		stub->slot = cursor_u32(c);
		if (plt->elf->machine == EM_X86_64)
			stub->slot = here(plt, c) + sign_extend(stub->slot, 32);
	} else if (skip_bytes(c, "\xff\xa3")) { /* jmp *slot(%ebx) */
		stub->slot = (uint32_t)(plt->got + cursor_u32(c));
	} else if (tracked && skip_bytes(c, "\x68")) { /* push */
		stub->slot = slot_of_lazy_stub(plt, cursor_u32(c));
	} else {
		return false;
	}
	bool is_long = here(plt, c) - stub->start > SHORT_STUB || skip_bytes(c, "\x68");
	stub->end = stub->start + (is_long ? LONG_STUB : SHORT_STUB);
	return true;
}

static bool decode_arm64(const struct plt *plt, struct cursor *c, struct plt_stub *stub)
{
	const uint32_t bti_c = 0xd503245f, adrp_x16 = 0x90000010, ldr_x17 = 0xf9400211, br_x17 = 0xd61f0220;
	uint32_t adrp = cursor_u32(c);
	if (adrp == bti_c)
		adrp = cursor_u32(c);
	uint64_t page = (here(plt, c) - sizeof(adrp)) & ~UINT64_C(0xfff);
	uint32_t ldr = cursor_u32(c);
	if ((adrp & 0x9f00001f) != adrp_x16 || (ldr & 0xffc003ff) != ldr_x17)
		return false;
	page += sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21) << 12;
	stub->slot = page + (ldr >> 10 & 0xfff) * sizeof(uint64_t);
	cursor_skip(c, sizeof(uint32_t)); /* add */
	bool branches = cursor_u32(c) == br_x17;
	if (!branches) /* that was the authentication of the pointer */
		branches = cursor_u32(c) == br_x17;
	stub->end = here(plt, c);
	return branches;
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff, rotation = (instruction >> 8 & 0xf) * 2;
	return rotation ? value >> rotation | value << (32 - rotation) : value;
}

static bool decode_arm(const struct plt *plt, struct cursor *c, struct plt_stub *stub)
{
	const uint32_t add_ip_pc = 0xe28fc, add_ip_ip = 0xe28cc, ldr_pc_ip = 0xe5bcf, pc_ahead = 4;
	skip_bytes(c, "\x78\x47\xfd\xe7"); /* bx pc, where Thumb code enters */
	uint32_t instruction = cursor_u32(c);
	if (instruction >> 12 != add_ip_pc)
		return false;
	uint32_t slot = (uint32_t)here(plt, c) + pc_ahead + arm_immediate(instruction);
	while ((instruction = cursor_u32(c)) >> 12 == add_ip_ip)
		slot += arm_immediate(instruction);
	stub->slot = slot + (instruction & 0xfff);
	stub->end = here(plt, c);
	return instruction >> 12 == ldr_pc_ip;
}

static bool decode_s390(__attribute__((unused)) const struct plt *plt, struct cursor *c, struct plt_stub *stub)
{
	enum {
		STUB_SIZE = 32
	};
	if (!skip_bytes(c, "\xc0\x10")) /* larl %r1, slot */
		return false;
	stub->slot = stub->start + 2 * sign_extend(__builtin_bswap32(cursor_u32(c)), 32);
	stub->end = stub->start + STUB_SIZE;
	return true;
}

static bool decode_riscv(__attribute__((unused)) const struct plt *plt, struct cursor *c, struct plt_stub *stub)
{
	const uint32_t auipc_t3 = 0xe17, load_t3 = 0xe0e03, stub_size = 16;
	uint32_t auipc = cursor_u32(c), load = cursor_u32(c);
	stub->slot = stub->start + sign_extend(auipc & 0xfffff000, 32) + sign_extend(load >> 20, 12);
	stub->end = stub->start + stub_size;
	return (auipc & 0xfff) == auipc_t3 && (load & 0xf8fff) == load_t3;
}

static const struct machine {
	uint16_t number;
	uint8_t alignment; /* of a stub */
	stub_decoder *decode;
} machines[] = {
	{ EM_X86_64, 8, decode_x86 }, { EM_386, 8, decode_x86 },    { EM_AARCH64, 4, decode_arm64 },
	{ EM_ARM, 4, decode_arm },    { EM_S390, 32, decode_s390 }, { EM_RISCV, 16, decode_riscv },
};

static bool decode_all(const struct plt *plt, const struct machine *machine, stub_list *ret)
{
	struct span code = elf_section_raw(plt->elf, plt->section);
	for (uint64_t offset = 0; offset < code.size;) {
		struct cursor c = cursor_over(code);
		cursor_seek(&c, offset);
		struct plt_stub stub = { .start = here(plt, &c) };
		if (!machine->decode(plt, &c, &stub) || cursor_failed(&c)) {
			offset += machine->alignment;
			continue;
		}
		offset += stub.end - stub.start;
		if (offset <= code.size && !array_append(ret, stub))
			return false;
	}
	return true;
}

/* mold keeps another address in %ebx, and its header gives the distance from there to the table's second word. */
static uint64_t i386_got(const struct elf *elf)
{
	const struct elf_section *got = elf_section_named(elf, ".got.plt") ?: elf_section_named(elf, ".got");
	if (!got)
		return 0;
	struct cursor header = cursor_over(elf_section_raw(elf, elf_section_named(elf, ".plt")));
	skip_bytes(&header, "\xf3\x0f\x1e\xfb"); /* endbr32 */
	if (skip_bytes(&header, "\x51\x8d\x8b")) /* push %ecx; lea distance(%ebx), %ecx */
		return got->address + sizeof(uint32_t) - cursor_u32(&header);
	return got->address;
}

bool plt_decode(const struct elf *elf, const struct elf_section *section, stub_list *ret)
{
	struct plt plt = {
		.elf = elf,
		.section = section,
		.got = i386_got(elf),
		.relocations = elf_section_named(elf, ".rela.plt") ?: elf_section_named(elf, ".rel.plt"),
	};
	for (size_t i = 0; i < ARRAY_SIZE(machines); i++)
		if (machines[i].number == elf->machine)
			return decode_all(&plt, &machines[i], ret);
	return true;
}
