/* The registers of each machine, in DWARF's numbering. */
#pragma once

#include "base/cursor.h"
#include "stack/unwind.h"

enum {
	REGISTER_COUNT = 33,
	WORD_SIZE = 8,
	RESULT_REGISTER = 0, /* rax and x0 */
};

struct machine {
	uint16_t elf_machine;
	uint8_t word_size;
	uint8_t stack_pointer;
	uint8_t frame_pointer;
	uint8_t program_counter;
	uint8_t return_address; /* the link register, or the program counter where calls push it */
	uint64_t perf_mask;
	uint8_t from_perf[REGISTER_COUNT]; /* by perf's number, for those in the mask */
};

/* NULL if it cannot be unwound. */
const struct machine *machine_of(uint16_t elf_machine);

static inline bool machine_has_link_register(const struct machine *machine)
{
	return machine->return_address != machine->program_counter;
}

struct registers {
	uint64_t values[REGISTER_COUNT];
	uint64_t known; /* a bit for each */
};

struct registers machine_registers(const struct machine *machine, const struct user_state *user);
uint64_t address_without_signature(const struct machine *machine, struct process_view *view, uint64_t address);

static inline bool register_get(const struct registers *registers, uint64_t number, uint64_t *ret)
{
	if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
		return false;
	*ret = registers->values[number];
	return true;
}

static inline void register_set(struct registers *registers, uint8_t number, uint64_t value)
{
	registers->values[number] = value;
	registers->known |= UINT64_C(1) << number;
}

static inline void register_forget(struct registers *registers, uint8_t number)
{
	registers->known &= ~(UINT64_C(1) << number);
}
