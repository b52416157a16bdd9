#include "kernel/format/trampoline.h"

#include <elf.h>

#include "base/cursor.h"

/* The unit in which the kernel hands out memory for JIT code. It fills what is unused with int3. */
#define CHUNK_SIZE 64
#define INT3_WORD UINT32_C(0xcccccccc)

static bool starts_function(struct span code)
{
	static const char endbr[] = "\xf3\x0f\x1e\xfa";
	static const char frame_setup[] = "\x55\x48\x89\xe5";
	return span_starts_with(code, endbr) || span_starts_with(code, frame_setup);
}

/* A program's memory starts with its size and some filler. */
static bool is_other_memory(struct span chunk)
{
	struct cursor c = cursor_over(chunk);
	uint32_t first = cursor_u32(&c);
	uint32_t second = cursor_u32(&c);
	if (second == INT3_WORD && (first == INT3_WORD || first % CHUNK_SIZE == 0))
		return true;
	return (first == 0 && second == 0) || starts_function(chunk);
}

/* leave; perhaps add $8,%rsp; and then ret, or a jump to the return thunk. */
static bool has_x86_ending(struct span code)
{
	static const char skip_frame[] = "\x48\x83\xc4\x08";
	for (size_t i = 0; i < code.size; i++) {
		struct span rest = span_after(code, i + 1);
		if (span_starts_with(rest, skip_frame))
			rest = span_after(rest, strlen(skip_frame));
		if (code.data[i] == 0xc9 && (span_starts_with(rest, "\xc3") || span_starts_with(rest, "\xe9")))
			return true;
	}
	return false;
}

static uint64_t size_on_x86(uint64_t address, struct span code)
{
	if (!starts_function(code) && !span_starts_with(code, "\x0f\x1f\x44"))
		return 0;
	size_t size = (size_t)(CHUNK_SIZE - address % CHUNK_SIZE);
	while (size < code.size && !is_other_memory(span_after(code, size)))
		size += CHUNK_SIZE;
	return has_x86_ending(span_head(code, size)) ? MIN(size, code.size) : 0;
}

/* It ends with a ret. It also calls the hooked function with one, straight after an adr of where that returns to. */
static uint64_t size_on_arm64(struct span code)
{
	const uint32_t ret_mask = 0xfffffc1f, ret = 0xd65f0000, adr_mask = 0x9f000000, adr = 0x10000000;
	const uint32_t breakpoint_mask = 0xffe0001f, breakpoint = 0xd4200000;
	struct cursor c = cursor_over(code);
	for (uint32_t previous = 0, word; (word = cursor_u32(&c)) && (word & breakpoint_mask) != breakpoint;
	     previous = word)
		if ((word & ret_mask) == ret && (previous & adr_mask) != adr)
			return code.size - cursor_remaining(&c);
	return 0;
}

bool trampoline_is_measurable(uint16_t machine)
{
	return machine == EM_X86_64 || machine == EM_AARCH64;
}

uint64_t trampoline_size(uint16_t machine, uint64_t address, struct span code)
{
	return machine == EM_X86_64 ? size_on_x86(address, code) : machine == EM_AARCH64 ? size_on_arm64(code) : 0;
}
