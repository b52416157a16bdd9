/* Call frame information. The file is mapped at address zero, and the stack holds addresses in its code. */
#include "harness.h"
#include "stack/unwind.h"

enum {
	STACK_ADDRESS = 0x7ffc0000,
	STACK_WORDS = 256,
	REGISTERS = 64
};

struct one_file {
	struct process_view view;
	struct unwind_tables *tables;
	size_t size;
};

static struct code_place find(struct process_view *view, uint64_t address)
{
	const struct one_file *file = container_of(view, struct one_file, view);
	return (struct code_place){ address < file->size ? CODE_IN_FILE : CODE_ANONYMOUS, file->tables, { address } };
}

static void unwind_from(struct unwinder *unwinder, struct one_file *file, uint16_t machine, uint64_t pc,
			const uint64_t *stack)
{
	uint64_t mask = unwind_register_mask(machine);
	unsigned int pc_bit = machine == EM_X86_64 ? 8 : 32;
	uint64_t registers[REGISTERS];
	for (size_t i = 0; i < REGISTERS; i++)
		registers[i] = STACK_ADDRESS;
	registers[__builtin_popcountll(mask & ((UINT64_C(1) << pc_bit) - 1))] = pc;
	const struct user_state user = { mask, registers, false, span_of(stack, STACK_WORDS * sizeof(*stack)) };
	struct sample copied = { .user = &user };
	stack_complete(unwinder, &file->view, &copied);

	const struct frame frames[] = { frame_at(FRAME_USER, pc, false), frame_at(FRAME_USER, stack[1], true),
					frame_at(FRAME_USER, stack[2], true) };
	struct sample chained = { .frames = frames, .depth = ARRAY_SIZE(frames), .has_raw_chain = true };
	stack_complete(unwinder, &file->view, &chained);
}

void fuzz_one(struct span input)
{
	auto_blob struct blob *blob = fuzz_blob(input);
	auto_elf struct elf *elf = NULL;
	auto_unwind_tables struct unwind_tables *tables = NULL;
	auto_unwinder struct unwinder *unwinder = NULL;
	if (!succeeded(elf_create_lenient(blob, "input", &elf)) ||
	    !succeeded(unwind_tables_create_for_elf(elf, NULL, NULL, &tables)) ||
	    !succeeded(unwinder_create(elf->machine, &unwinder)))
		return;
	elf_vaddr addresses[FUZZ_ADDRESSES];
	size_t count = fuzz_addresses(elf, addresses);
	uint64_t stack[STACK_WORDS];
	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = i % 5 ? addresses[i % count].value + 1 : STACK_ADDRESS + 8 * i + 40;
	struct one_file file = { { find }, tables, input.size };
	for (size_t i = 0; i < count; i++)
		unwind_from(unwinder, &file, elf->machine, addresses[i].value, stack);
}
