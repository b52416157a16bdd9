#include "disasm/disasm.h"

#include <elf.h>
#include <stdio.h>

#include "disasm/decoder.h"

struct symv_error *disasm_create(const struct disasm_target *target, struct disasm **ret)
{
	bool is_x86 = target->machine == EM_X86_64 || target->machine == EM_386;
	return is_x86 ? zydis_decoder_create(target, ret) : capstone_decoder_create(target, ret);
}

void disasm_destroy(struct disasm *disasm)
{
	if (disasm)
		disasm->destroy(disasm);
}

void disasm_decode(struct disasm *disasm, struct span code, uint64_t address, struct instruction *ret)
{
	*ret = (struct instruction){ 0 };
	if (code.size == 0 || disasm->decode(disasm, code, address, ret))
		return;
	*ret = (struct instruction){ .size = MIN(disasm->unit, code.size), .kind = INSTRUCTION_BYTES };
	for (size_t i = 0, length = 0; i < ret->size; i++)
		length += (size_t)snprintf(ret->text + length, sizeof(ret->text) - length, "%s0x%02x",
					   i ? ", " : ".byte ", code.data[i]);
}
