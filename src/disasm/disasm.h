/*
 * Machine code as text. zydis.c decodes x86, and capstone.c the other machines. Each library is loaded when a decoder
 * is created, and a build without its headers reports that then.
 */
#pragma once

#include "base/error.h"
#include "base/scope.h"
#include "base/span.h"

struct disasm;

struct disasm_target {
	uint16_t machine; /* EM_X86_64 */
	bool is_64;
	bool big_endian;
	bool thumb;
};

enum instruction_kind {
	INSTRUCTION_BYTES, /* it does not decode, and its text is ".byte 0x06" */
	INSTRUCTION_PLAIN,
	INSTRUCTION_NOP,
	INSTRUCTION_CALL,
	INSTRUCTION_JUMP, /* with or without a condition */
	INSTRUCTION_RETURN,
};

#define INSTRUCTION_TEXT_SIZE 200

struct instruction {
	size_t size;
	enum instruction_kind kind;
	bool has_target; /* a call or jump that holds its destination */
	uint64_t target;
	bool has_reference; /* x86 memory that is addressed from the PC, such as the slot of an indirect call */
	uint64_t reference;
	char text[INSTRUCTION_TEXT_SIZE]; /* for x86 in AT&T syntax, as objdump and perf print it */
};

/* SYMV_ERROR_UNSUPPORTED for an unknown machine, or without its library. A decoder belongs to one thread at a time. */
must_check struct symv_error *disasm_create(const struct disasm_target *target, struct disasm **ret);
void disasm_destroy(struct disasm *disasm);
DEFINE_SCOPED(struct disasm, disasm_destroy)
#define auto_disasm scoped(disasm_destroy_scoped)

/* The first instruction of `code`, which lies at `address`. Its size is zero only if `code` is empty. */
void disasm_decode(struct disasm *disasm, struct span code, uint64_t address, struct instruction *ret);
