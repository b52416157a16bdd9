/* The stored forms of BPF source lines and of kernel code. Captures hold them, so they never change. */
#pragma once

#include "base/cursor.h"
#include "base/io/buffer.h"

/*
 * CONTENT_LINES: the BTF name of the function, with a NUL; then for each row, by ascending offset, its offset, line and
 * column as ULEB128 and its file with a NUL. An empty file repeats the one before. A row holds until the next.
 * One whose column is UINT32_MAX has, in place of a file, the source text of the next, which has the same offset.
 */
struct bpf_line {
	uint64_t offset; /* from the start of the function's machine code */
	uint32_t line;
	uint32_t column;
	const char *file;
	const char *text; /* of the source line; may be NULL */
};

/* Start with all zeros. */
struct bpf_lines_writer {
	struct buffer out;
	const char *last_file; /* borrowed until the next row */
};

/* `function` is "" if the program has no BTF. */
void bpf_lines_begin(struct bpf_lines_writer *writer, const char *function);
void bpf_lines_append(struct bpf_lines_writer *writer, const struct bpf_line *row);

struct bpf_lines_reader {
	struct cursor cursor;
	const char *function;
	const char *last_file;
};

struct bpf_lines_reader bpf_lines_read(struct span bytes);
bool bpf_lines_next(struct bpf_lines_reader *reader, struct bpf_line *ret);

/* CONTENT_TEXT: pieces of code, each a run-time address (u64), a size (u64) and that many bytes. */
struct text_piece {
	uint64_t address;
	struct span bytes;
};

/* Appends a piece, and returns its `size` bytes for the caller to fill. NULL without memory. */
uint8_t *text_pieces_append(struct buffer *out, uint64_t address, size_t size);
bool text_pieces_next(struct cursor *cursor, struct text_piece *ret);
