#include "kernel/format/trampoline.h"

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

uint64_t trampoline_size_x86(uint64_t address, struct span code)
{
	if (!starts_function(code) && !span_starts_with(code, "\x0f\x1f\x44"))
		return 0;
	size_t size = (size_t)(CHUNK_SIZE - address % CHUNK_SIZE);
	while (size < code.size && !is_other_memory(span_after(code, size)))
		size += CHUNK_SIZE;
	return MIN(size, code.size);
}
