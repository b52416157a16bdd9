#include "disasm/decoder.h"

#if __has_include(<Zydis/Zydis.h>)
#include <Zydis/Zydis.h>
#endif

/* Version 3 has no such limit, and other functions. */
#ifdef ZYDIS_MAX_OPERAND_COUNT_VISIBLE

#include <elf.h>
#include <stdio.h>

#include "base/dynamic.h"

#define FUNCTIONS(X) \
	X(ZydisCalcAbsoluteAddress) \
	X(ZydisDecoderDecodeFull) \
	X(ZydisDecoderInit) \
	X(ZydisFormatterFormatInstruction) \
	X(ZydisFormatterInit) \
	X(ZydisFormatterSetProperty)

struct functions {
#define MEMBER(name) __typeof__(name) *(name);
	FUNCTIONS(MEMBER)
};

struct zydis {
	struct disasm disasm;
	struct functions call;
	ZydisDecoder decoder;
	ZydisFormatter formatter;
};

static enum instruction_kind kind_of(const ZydisDecodedInstruction *decoded)
{
	switch (decoded->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		return INSTRUCTION_CALL;
	case ZYDIS_CATEGORY_COND_BR:
	case ZYDIS_CATEGORY_UNCOND_BR:
		/* xend and xabort are filed here, and have no destination. */
		return decoded->meta.branch_type || decoded->raw.imm[0].is_relative ? INSTRUCTION_JUMP
										    : INSTRUCTION_PLAIN;
	case ZYDIS_CATEGORY_RET:
		return INSTRUCTION_RETURN;
	default:
		return decoded->mnemonic == ZYDIS_MNEMONIC_NOP ? INSTRUCTION_NOP : INSTRUCTION_PLAIN;
	}
}

/* Without the star, which Zydis leaves out, a call through a slot reads like a call of the slot. */
static void mark_indirect(struct instruction *instruction)
{
	char *operand = strrchr(instruction->text, ' ');
	if (!operand || operand[1] == '*' || strlen(instruction->text) + 1 >= sizeof(instruction->text))
		return;
	memmove(operand + 2, operand + 1, strlen(operand));
	operand[1] = '*';
}

static bool decode(struct disasm *disasm, struct span code, uint64_t address, struct instruction *ret)
{
	const struct zydis *self = container_of(disasm, struct zydis, disasm);
	ZydisDecodedInstruction decoded;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	if (ZYAN_FAILED(self->call.ZydisDecoderDecodeFull(&self->decoder, code.data, code.size, &decoded, operands)))
		return false;
	/* A long nop has one operand in every manual. Zydis adds the register field that it ignores. */
	if (decoded.mnemonic == ZYDIS_MNEMONIC_NOP)
		decoded.operand_count_visible = MIN(decoded.operand_count_visible, 1);
	if (ZYAN_FAILED(self->call.ZydisFormatterFormatInstruction(&self->formatter, &decoded, operands,
								   decoded.operand_count_visible, ret->text,
								   sizeof(ret->text), address, NULL)))
		return false;
	ret->size = decoded.length;
	ret->kind = kind_of(&decoded);
	for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded.operand_count_visible;
	     operand++) {
		ZyanU64 value = 0;
		bool is_target = operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative;
		bool is_reference =
			operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.base == ZYDIS_REGISTER_RIP;
		if ((!is_target && !is_reference) ||
		    ZYAN_FAILED(self->call.ZydisCalcAbsoluteAddress(&decoded, operand, address, &value)))
			continue;
		*(is_target ? &ret->has_target : &ret->has_reference) = true;
		*(is_target ? &ret->target : &ret->reference) = value;
	}
	if ((ret->kind == INSTRUCTION_CALL || ret->kind == INSTRUCTION_JUMP) && !ret->has_target &&
	    operands[0].type != ZYDIS_OPERAND_TYPE_POINTER)
		mark_indirect(ret);
	return true;
}

static void destroy(struct disasm *disasm)
{
	free(container_of(disasm, struct zydis, disasm));
}

static bool set_up(struct zydis *self, bool is_64)
{
	static const struct {
		ZydisFormatterProperty property;
		ZyanUPointer value;
	} settings[] = {
		{ ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE },
		{ ZYDIS_FORMATTER_PROP_FORCE_RELATIVE_RIPREL, ZYAN_TRUE },
		{ ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED },
		{ ZYDIS_FORMATTER_PROP_ADDR_PADDING_RELATIVE, ZYDIS_PADDING_DISABLED },
		{ ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED },
		{ ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED },
	};
	ZydisMachineMode mode = is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LEGACY_32;
	if (ZYAN_FAILED(self->call.ZydisDecoderInit(&self->decoder, mode,
						    is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32)) ||
	    ZYAN_FAILED(self->call.ZydisFormatterInit(&self->formatter, ZYDIS_FORMATTER_STYLE_ATT)))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		if (ZYAN_FAILED(self->call.ZydisFormatterSetProperty(&self->formatter, settings[i].property,
								     settings[i].value)))
			return false;
	return true;
}

struct symv_error *zydis_decoder_create(const struct disasm_target *target, struct disasm **ret)
{
#define SYMBOL(name) DYNAMIC_SYMBOL(struct functions, name),
	static const struct dynamic_symbol symbols[] = { FUNCTIONS(SYMBOL) };
	auto_free struct zydis *self = calloc(1, sizeof(*self));
	if (!self)
		return error_no_memory();
	/* The structs change with each minor version, so only that of the headers will do. */
	char soname[32], package[32];
	unsigned int major = ZYDIS_VERSION_MAJOR(ZYDIS_VERSION), minor = ZYDIS_VERSION_MINOR(ZYDIS_VERSION);
	snprintf(soname, sizeof(soname), "libZydis.so.%u.%u", major, minor);
	snprintf(package, sizeof(package), "libzydis%u.%u", major, minor);
	TRY(dynamic_load(soname, package, symbols, ARRAY_SIZE(symbols), &self->call));
	if (!set_up(self, target->machine == EM_X86_64))
		return error_new(SYMV_ERROR_UNSUPPORTED, "%s was built without its decoder or formatter", soname);
	self->disasm = (struct disasm){ .decode = decode, .destroy = destroy, .unit = 1 };
	*ret = &take_ptr(self)->disasm;
	return NULL;
}

#else

struct symv_error *zydis_decoder_create(const struct disasm_target *target, struct disasm **ret)
{
	(void)target;
	(void)ret;
	return error_new(SYMV_ERROR_UNSUPPORTED,
			 "this build cannot decode x86 instructions; build it again with libzydis-dev, version 4");
}

#endif
