#include "stack/machine.h"

#include <elf.h>

#include "stack/unwind.h"

static const struct machine x86_64 = {
	.elf_machine = EM_X86_64,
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
	.stack_pointer = 31,
	.frame_pointer = 29,
	.program_counter = 32,
	.return_address = 30,
	.perf_mask = 0x1ffffffff,
	.from_perf = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15, 16,
		       17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32 },
};

const struct machine *machine_of(uint16_t elf_machine)
{
	if (elf_machine == EM_X86_64)
		return &x86_64;
	return elf_machine == EM_AARCH64 ? &arm64 : NULL;
}

uint64_t unwind_register_mask(uint16_t elf_machine)
{
	const struct machine *machine = machine_of(elf_machine);
	return machine ? machine->perf_mask : 0;
}
