#include "disasm/decoder.h"

#if __has_include(<capstone/capstone.h>)

#include <capstone/capstone.h>
#include <elf.h>
#include <stdio.h>

#include "base/dynamic.h"
#include "base/io/text.h"

#define FUNCTIONS(X) \
	X(cs_close) \
	X(cs_disasm_iter) \
	X(cs_free) \
	X(cs_insn_group) \
	X(cs_malloc) \
	X(cs_open) \
	X(cs_option)

struct functions {
#define MEMBER(name) __typeof__(name) *(name);
	FUNCTIONS(MEMBER)
};

struct machine {
	uint16_t number;
	cs_arch architecture;
	size_t unit;
	/* Capstone's groups miss many of these. Each mnemonic has a space on either side. */
	const char *calls;
	const char *returns;
};

static const struct machine machines[] = {
	{ .number = EM_AARCH64,
	  .architecture = CS_ARCH_ARM64,
	  .unit = 4,
	  .calls = " bl blr ",
	  .returns = " ret eret " },
	{ .number = EM_ARM, .architecture = CS_ARCH_ARM, .unit = 4, .calls = " bl blx ", .returns = "" },
	{ .number = EM_PPC, .architecture = CS_ARCH_PPC, .unit = 4, .calls = " bl bctrl blrl ", .returns = " blr " },
	{ .number = EM_PPC64, .architecture = CS_ARCH_PPC, .unit = 4, .calls = " bl bctrl blrl ", .returns = " blr " },
	{ .number = EM_MIPS, .architecture = CS_ARCH_MIPS, .unit = 4, .calls = " jal jalr bal ", .returns = "" },
	{ .number = EM_S390, .architecture = CS_ARCH_SYSZ, .unit = 2, .calls = " bras brasl basr ", .returns = "" },
};

struct capstone {
	struct disasm disasm;
	struct functions call;
	const struct machine *machine;
	csh handle;
	cs_insn *decoded;
};

static enum instruction_kind kind_of(const struct capstone *self)
{
	char word[sizeof(self->decoded->mnemonic) + 2];
	snprintf(word, sizeof(word), " %s ", self->decoded->mnemonic);
	if (strstr(self->machine->calls, word) || self->call.cs_insn_group(self->handle, self->decoded, CS_GRP_CALL))
		return INSTRUCTION_CALL;
	if (strstr(self->machine->returns, word) || self->call.cs_insn_group(self->handle, self->decoded, CS_GRP_RET))
		return INSTRUCTION_RETURN;
	if (self->call.cs_insn_group(self->handle, self->decoded, CS_GRP_JUMP) || strcmp(word, " b ") == 0)
		return INSTRUCTION_JUMP;
	return strcmp(word, " nop ") == 0 ? INSTRUCTION_NOP : INSTRUCTION_PLAIN;
}

/* Every machine has the destination last, and Capstone prints it as an address. */
static bool read_target(const char *operands, uint64_t *ret)
{
	const char *last = strrchr(operands, ' ');
	last = last ? last + 1 : operands;
	return text_parse_hex(span_of_string(last + (*last == '#')), ret);
}

static bool decode(struct disasm *disasm, struct span code, uint64_t address, struct instruction *ret)
{
	const struct capstone *self = container_of(disasm, struct capstone, disasm);
	if (!self->call.cs_disasm_iter(self->handle, &code.data, &code.size, &address, self->decoded))
		return false;
	const char *operands = self->decoded->op_str;
	ret->size = self->decoded->size;
	ret->kind = kind_of(self);
	ret->has_target =
		(ret->kind == INSTRUCTION_CALL || ret->kind == INSTRUCTION_JUMP) && read_target(operands, &ret->target);
	snprintf(ret->text, sizeof(ret->text), "%s%s%s", self->decoded->mnemonic, *operands ? " " : "", operands);
	return true;
}

static void destroy(struct disasm *disasm)
{
	struct capstone *self = container_of(disasm, struct capstone, disasm);
	if (self->decoded)
		self->call.cs_free(self->decoded, 1);
	if (self->handle)
		self->call.cs_close(&self->handle);
	free(self);
}

static cs_mode mode_of(const struct disasm_target *target)
{
	/* arm64's instructions are little-endian whatever its data is, and Capstone takes no mode for s390. */
	if (target->machine == EM_AARCH64)
		return CS_MODE_LITTLE_ENDIAN;
	if (target->machine == EM_S390)
		return CS_MODE_BIG_ENDIAN;
	cs_mode order = target->big_endian ? CS_MODE_BIG_ENDIAN : CS_MODE_LITTLE_ENDIAN;
	if (target->machine == EM_ARM)
		return order | (target->thumb ? CS_MODE_THUMB : CS_MODE_ARM);
	return order | (target->is_64 ? CS_MODE_64 : CS_MODE_32);
}

struct symv_error *capstone_decoder_create(const struct disasm_target *target, struct disasm **ret)
{
#define SYMBOL(name) DYNAMIC_SYMBOL(struct functions, name),
	static const struct dynamic_symbol symbols[] = { FUNCTIONS(SYMBOL) };
	const struct machine *machine = machines;
	while (machine->number != target->machine)
		if (++machine == machines + ARRAY_SIZE(machines))
			return error_new(SYMV_ERROR_UNSUPPORTED, "the instructions of ELF machine %u cannot be decoded",
					 target->machine);
	struct capstone *self = calloc(1, sizeof(*self));
	if (!self)
		return error_no_memory();
	self->machine = machine;
	self->disasm =
		(struct disasm){ .decode = decode, .destroy = destroy, .unit = target->thumb ? 2 : machine->unit };
	auto_disasm struct disasm *disasm = &self->disasm;
	char soname[32], package[32];
	snprintf(soname, sizeof(soname), "libcapstone.so.%d", CS_API_MAJOR);
	snprintf(package, sizeof(package), "libcapstone%d", CS_API_MAJOR);
	TRY(dynamic_load(soname, package, symbols, ARRAY_SIZE(symbols), &self->call));
	if (self->call.cs_open(machine->architecture, mode_of(target), &self->handle) != CS_ERR_OK ||
	    self->call.cs_option(self->handle, CS_OPT_DETAIL, CS_OPT_ON) != CS_ERR_OK)
		return error_new(SYMV_ERROR_UNSUPPORTED, "%s was built without ELF machine %u", soname,
				 target->machine);
	self->decoded = self->call.cs_malloc(self->handle);
	if (!self->decoded)
		return error_no_memory();
	*ret = take_ptr(disasm);
	return NULL;
}

#else

struct symv_error *capstone_decoder_create(const struct disasm_target *target, struct disasm **ret)
{
	(void)ret;
	return error_new(
		SYMV_ERROR_UNSUPPORTED,
		"this build cannot decode the instructions of ELF machine %u; build it again with libcapstone-dev",
		target->machine);
}

#endif
