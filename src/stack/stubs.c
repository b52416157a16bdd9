#include "stack/stubs.h"

#define X86_ENDBR64 "\xf3\x0f\x1e\xfa"
#define X86_BND_PREFIX "\xf2"
#define X86_PUSH_FROM_GOT "\xff\x35"
#define X86_JUMP_THROUGH_GOT "\xff\x25"
#define X86_PUSH_IMMEDIATE "\x68"
#define X86_PUSH_R11 "\x41\x53"
#define X86_MOVE_TO_R11 "\x41\xbb"

enum {
	X86_PLT_ENTRY_SIZE = 16,
	X86_GOT_INSTRUCTION_SIZE = 6,
	X86_PUSH_IMMEDIATE_SIZE = 5,
	X86_SIGNAL_REGISTERS_OFFSET = 40, /* in the ucontext */
	ARM64_PLT_HEADER_SIZE = 32,
	/* In the kernel's rt_sigframe: past the siginfo, the start of the ucontext, and the fault address. */
	ARM64_SIGNAL_REGISTERS_OFFSET = 128 + 176 + 8,
};

#define ARM64_PUSH_X16_X30 UINT32_C(0xa9bf7bf0)
#define ARM64_MOVE_SIGRETURN_TO_X8 UINT32_C(0xd2801168)
#define ARM64_SYSTEM_CALL UINT32_C(0xd4000001)

static struct span past(struct span code, const char *instruction)
{
	return span_starts_with(code, instruction) ? span_after(code, strlen(instruction)) : code;
}

/* How many words the stub has pushed above the return address; negative if it has an unknown form. */
static int x86_words_pushed(struct span plt, size_t offset)
{
	size_t position = offset % X86_PLT_ENTRY_SIZE;
	struct span entry = span_after(plt, offset - position);
	struct span code = past(past(entry, X86_ENDBR64), X86_BND_PREFIX);
	/* mold's entries pass their number in a register, which its header pushes. */
	if (span_starts_with(code, X86_MOVE_TO_R11))
		return 0;
	if (span_starts_with(code, X86_PUSH_R11) && position <= entry.size - code.size)
		return 0;
	code = past(code, X86_PUSH_R11);
	if (span_starts_with(code, X86_PUSH_FROM_GOT)) /* the header, with the entry's number pushed */
		return 1 + (position >= entry.size - code.size + X86_GOT_INSTRUCTION_SIZE);
	bool jumps = span_starts_with(code, X86_JUMP_THROUGH_GOT);
	if (jumps)
		code = span_after(code, X86_GOT_INSTRUCTION_SIZE);
	if (span_starts_with(code, X86_PUSH_IMMEDIATE))
		return position >= entry.size - code.size + X86_PUSH_IMMEDIATE_SIZE;
	return jumps ? 0 : -1;
}

/* Only the header pushes, with its first instruction or the one after a branch target mark. */
static int arm64_words_pushed(struct span plt, size_t offset)
{
	struct cursor passed = cursor_over(span_head(plt, offset < ARM64_PLT_HEADER_SIZE ? offset : 0));
	while (cursor_remaining(&passed)) {
		if (cursor_u32(&passed) == ARM64_PUSH_X16_X30)
			return 2;
	}
	return 0;
}

bool stub_rule_for_plt(const struct machine *machine, const struct elf *elf, elf_vaddr address, struct rule *ret)
{
	const struct elf_section *section = elf_section_at(elf, address);
	if (!section || !elf_section_is_plt(section))
		return false;
	struct span plt = elf_section_raw(elf, section);
	size_t offset = (size_t)(address.value - section->address);
	if (machine->elf_machine == EM_AARCH64) {
		rule_begin_step(ret, machine, arm64_words_pushed(plt, offset) * WORD_SIZE);
		return true;
	}
	int pushed = x86_words_pushed(plt, offset);
	if (pushed < 0)
		return false;
	rule_begin_step(ret, machine, (pushed + 1) * WORD_SIZE);
	rule_add_saved(ret, machine->return_address, -WORD_SIZE);
	return true;
}

/* On x86-64 the trampoline is the C library's, and has a table. On arm64 it is the vDSO's, and has none or a poor one.
 */
bool stub_rule_for_signal_return(const struct machine *machine, const struct elf *elf, elf_vaddr address,
				 struct rule *ret)
{
	if (machine->elf_machine != EM_AARCH64)
		return false;
	struct cursor code = cursor_over(elf_bytes_at(elf, address));
	if (cursor_u32(&code) != ARM64_MOVE_SIGRETURN_TO_X8 || cursor_u32(&code) != ARM64_SYSTEM_CALL)
		return false;
	rule_begin_step(ret, machine, ARM64_SIGNAL_REGISTERS_OFFSET);
	ret->flags = RULE_SIGNAL_FRAME;
	ret->return_register = machine->program_counter;
	for (uint8_t number = 0; number <= machine->program_counter; number++)
		rule_add_saved(ret, number, number * WORD_SIZE);
	return true;
}

void stub_rule_for_x86_signal_frame(const struct machine *machine, struct rule *ret)
{
	/* The order of the kernel's sigcontext: r8 to r15, di, si, bp, bx, dx, ax, cx, sp, ip. */
	static const uint8_t saved[] = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16 };
	rule_begin_step(ret, machine, X86_SIGNAL_REGISTERS_OFFSET);
	ret->flags = RULE_SIGNAL_FRAME;
	for (size_t i = 0; i < ARRAY_SIZE(saved); i++)
		rule_add_saved(ret, saved[i], (int32_t)i * WORD_SIZE);
}
