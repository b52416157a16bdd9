#include "stack/machine.h"

#include <elf.h>

static const struct machine x86_64 = {
	.elf_machine = EM_X86_64,
	.word_size = WORD_SIZE,
	.stack_pointer = 7,
	.frame_pointer = 6,
	.program_counter = 16,
	.return_address = 16,
	/* ax bx cx dx si di bp sp ip, not the flags and segment registers, and then r8 to r15 */
	.perf_mask = 0xff01ff,
	.from_perf = { 0, 3, 2, 1, 4, 5, 6, 7, 16, [16] = 8, 9, 10, 11, 12, 13, 14, 15 },
};

static const struct machine arm64 = {
	.elf_machine = EM_AARCH64,
	.word_size = WORD_SIZE,
	.stack_pointer = 31,
	.frame_pointer = 29,
	.program_counter = 32,
	.return_address = 30,
	.perf_mask = 0x1ffffffff,
	.from_perf = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
		       17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 },
};

/* Its chains are checked, and it is not unwound. */
static const struct machine x86_32 = {
	.elf_machine = EM_386,
	.word_size = 4,
	.stack_pointer = 4,
	.frame_pointer = 5,
	.program_counter = 8,
	.return_address = 8,
};

const struct machine *machine_of(uint16_t elf_machine)
{
	if (elf_machine == EM_X86_64)
		return &x86_64;
	return elf_machine == EM_AARCH64 ? &arm64 : elf_machine == EM_386 ? &x86_32 : NULL;
}

struct registers machine_registers(const struct machine *machine, const struct user_state *user)
{
	struct registers registers = { 0 };
	const uint64_t *value = user->registers;
	for (uint64_t mask = user->register_mask; mask; mask &= mask - 1, value++) {
		int number = __builtin_ctzll(mask);
		if (machine->perf_mask >> number & 1)
			register_set(&registers, machine->from_perf[number], *value);
	}
	return registers;
}

/* A signature fills the bits above the address, whose width is a choice of the kernel's that no sample records. */
uint64_t address_without_signature(const struct machine *machine, struct process_view *view, uint64_t address)
{
	static const uint8_t address_widths[] = { 52, 48, 47, 42, 39, 36 };
	if (!machine_has_link_register(machine))
		return address;
	for (size_t i = 0; i < ARRAY_SIZE(address_widths); i++) {
		uint64_t bare = address & ((UINT64_C(1) << address_widths[i]) - 1);
		if (view->find_code(view, bare).kind != CODE_UNMAPPED)
			return bare;
	}
	return address;
}

uint64_t unwind_register_mask(uint16_t elf_machine)
{
	const struct machine *machine = machine_of(elf_machine);
	return machine ? machine->perf_mask : 0;
}
