#include "record/checks/jit_changes.h"

#include "base/scope.h"

#define FILLER_SIZE 16
#define JOINED_GAP 16

#if defined(__x86_64__) || defined(__i386__)
enum {
	OPCODE_CALL = 0xe8,
	OPCODE_JUMP = 0xe9,
	OPCODE_MOVE = 0xb8, /* plus the register, after a REX.W prefix */
	PREFIX_REX_W = 0x48,
};

/*
 * A function stays itself when its calls are linked, the collector moves an object that it refers to, or a jump to the
 * runtime is put in or taken out. Gives the end of such a patch at a byte that differs, or else zero.
 */
static size_t end_of_patch(const uint8_t *before, const uint8_t *after, size_t at)
{
	if (before[at] == OPCODE_JUMP || after[at] == OPCODE_JUMP)
		return at + 1 + sizeof(uint32_t);
	size_t end = 0;
	for (size_t back = MIN(at, sizeof(uint64_t)); back; back--) {
		size_t opcode = at - back;
		if (before[opcode] != after[opcode])
			continue;
		if (back <= sizeof(uint32_t) && (after[opcode] == OPCODE_CALL || after[opcode] == OPCODE_JUMP))
			end = MAX(end, opcode + 1 + sizeof(uint32_t));
		if (opcode && (after[opcode] & ~7) == OPCODE_MOVE && (after[opcode - 1] & ~1) == PREFIX_REX_W)
			end = MAX(end, opcode + 1 + sizeof(uint64_t));
	}
	return end;
}
#else
/* On arm64, a branch or a call that is put in, taken out or led elsewhere. */
static size_t end_of_patch(const uint8_t *before, const uint8_t *after, size_t at)
{
	size_t last = at | 3;
	return (before[last] & 0x7c) == 0x14 || (after[last] & 0x7c) == 0x14 ? last + 1 : 0;
}
#endif

static bool is_one_value(const uint8_t *bytes)
{
	return memcmp(bytes, bytes + 1, FILLER_SIZE - 1) == 0;
}

/* Zeros or traps, in which nothing can have run. */
static bool is_filler(const uint8_t *page, size_t at)
{
	if (page[at] != 0 && page[at] != 0xcc)
		return false;
	return (at + FILLER_SIZE <= CODE_PAGE_SIZE && is_one_value(page + at)) ||
	       (at + 1 >= FILLER_SIZE && is_one_value(page + at + 1 - FILLER_SIZE));
}

bool jit_next_change(const uint8_t *before, const uint8_t *after, struct page_part *part)
{
	bool found = false;
	for (size_t at = part->end; at < CODE_PAGE_SIZE && (!found || at < part->end + JOINED_GAP);) {
		if (before[at] == after[at] || is_filler(before, at)) {
			at++;
			continue;
		}
		size_t patched = end_of_patch(before, after, at);
		if (!patched) {
			*part = (struct page_part){ found ? part->from : at, at + 1 };
			found = true;
		}
		at = patched ?: at + 1;
	}
	return found;
}
