/* Zydis, loaded on first use. A build without its headers has no HAVE_X86_DECODER. */
#pragma once

#include "base/span.h"

#if __has_include(<Zydis/Zydis.h>)
#include <Zydis/Zydis.h>
#endif

/* Version 3 has no such limit, and other functions. */
#ifdef ZYDIS_MAX_OPERAND_COUNT_VISIBLE
#define HAVE_X86_DECODER 1

/* False for bytes that are no instruction, and where the library is not installed. */
bool x86_decode(struct span code, ZydisDecodedInstruction *ret,
		ZydisDecodedOperand ret_operands[ZYDIS_MAX_OPERAND_COUNT]);

static inline bool is_register(const ZydisDecodedOperand *operand, ZydisRegister number)
{
	return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == number;
}

static inline bool is_based_on(const ZydisDecodedOperand *operand, ZydisRegister number)
{
	return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == number &&
	       operand->mem.index == ZYDIS_REGISTER_NONE;
}

#endif
