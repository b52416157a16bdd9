/* The lines of /proc/kallsyms or a System.map, as the kernel writes them and as people save them. */
#pragma once

#include "base/io/buffer.h"

struct kallsyms_line {
	uint64_t address;
	uint8_t type;
	uint8_t digits;    /* of the address: 8 on a 32-bit kernel */
	struct span name;  /* empty if the line was cut: it then only ends the symbol before it */
	struct span owner; /* without brackets; empty for the core kernel */
	struct span text;  /* the whole line, with its ending */
};

/* Start with `{ .rest = text }`. */
struct kallsyms_reader {
	struct span rest;
	struct span last_owner;
};

/* Skips whatever is not a symbol line, such as a shell prompt. False at the end. */
bool kallsyms_next(struct kallsyms_reader *reader, struct kallsyms_line *ret);
/* Appends the line as the kernel writes it. */
void kallsyms_format(struct buffer *out, const struct kallsyms_line *line);

#define KALLSYMS_OWNER_BPF "bpf"

/* [bpf], [__builtin__ftrace] and [__builtin__kprobes] tag code that the kernel generated. They are not modules. */
static inline bool kallsyms_owner_is_generated(struct span owner)
{
	return span_is(owner, KALLSYMS_OWNER_BPF) || span_starts_with(owner, "__builtin__");
}

/* Some kernels give a module's symbols a NUL or '?' for a type. */
static inline bool kallsyms_type_is_code(uint8_t type)
{
	return (type | 0x20) == 't' || (type | 0x20) == 'w' || type == '\0' || type == '?';
}

/* $x, $d and .L123 are the assembler's notes inside a function: they neither name nor end anything. */
static inline bool kallsyms_is_mapping_symbol(struct span name)
{
	return name.size && (name.data[0] == '$' || span_starts_with(name, ".L") || span_starts_with(name, "L0\1"));
}
