/* What an interpreter's BPF code copies memory with, in the interrupt that takes a sample. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_helpers.h>

#include "stack/interpreter_facts.h"

enum {
	PIECE_SIZE_LIMIT = 32768,
	PIECES_SENT_AT = 32768,
	PIECE_FIELD_MASK = 0x1ff,
	SEEN_SLOTS = 64,
	WRITER_HEAD_WORDS = 4,
	WRITER_STATE_WORDS = 8,
};

/* One for each CPU. All that changes in a loop is here, where the verifier does not try to follow it. */
struct piece_writer {
	__u64 state[WRITER_STATE_WORDS]; /* the interpreter's own */
	__u64 seen[SEEN_SLOTS];
	__u64 used;
	__u64 head[WRITER_HEAD_WORDS]; /* the program's own, and sent before the pieces */
	__u8 bytes[PIECES_SENT_AT + sizeof(struct memory_piece) + PIECE_SIZE_LIMIT + PIECE_FIELD_MASK + 1];
};

/*
 * The verifier checks a function that is not static once, and any other at each call, which would take it minutes. Such
 * a function must test its pointers, and return a number. Calls may be only eight deep.
 */
#define VERIFIED_ONCE __noinline

/* The program defines it. It sends what is used, and empties the writer. */
VERIFIED_ONCE int send_pieces(struct piece_writer *writer);

/* Zero if it cannot be read. */
VERIFIED_ONCE __u64 user_word(__u64 address)
{
	__u64 word = 0;
	if (address >= 4096 && address >> 56 == 0)
		bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* Gives where its bytes are until the next call, or zero if they cannot be read. */
VERIFIED_ONCE __u64 copy_piece(struct piece_writer *writer, __u64 address, __u64 size)
{
	if (!writer)
		return 0;
	if (writer->used > PIECES_SENT_AT)
		send_pieces(writer);
	__u64 used = *(volatile __u64 *)&writer->used;
	barrier_var(size);
	if (used > PIECES_SENT_AT || size > PIECE_SIZE_LIMIT || address >> 56)
		return 0;
	struct memory_piece *piece = (void *)writer->bytes + used;
	*piece = (struct memory_piece){ address, size };
	if (bpf_probe_read_user(piece + 1, (__u32)size, (void *)address))
		return 0;
	writer->used = used + sizeof(*piece) + ((size + 7) & ~7ULL);
	return used + sizeof(*piece);
}

/* The word at an offset of what was just copied. */
VERIFIED_ONCE __u64 piece_word(const struct piece_writer *writer, __u64 at, __u64 offset)
{
	__u64 position = at + offset;
	barrier_var(position);
	return writer && at && offset <= PIECE_FIELD_MASK &&
			       position <= PIECES_SENT_AT + sizeof(struct memory_piece) + PIECE_FIELD_MASK
		       ? *(const __u64 *)(writer->bytes + position)
		       : 0;
}

/* Whether this sample has come upon the address before. It can forget. */
static __always_inline bool was_seen(struct piece_writer *writer, __u64 address)
{
	__u64 *slot = &writer->seen[address * 0x9e3779b97f4a7c15 >> 32 & (SEEN_SLOTS - 1)];
	bool seen = *slot == address;
	*slot = address;
	return seen;
}
