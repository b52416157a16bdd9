/* What each library's decoder begins with. */
#pragma once

#include "disasm/disasm.h"

struct disasm {
	/* `ret` is zeroed but for its text. False if the bytes are no instruction. */
	bool (*decode)(struct disasm *disasm, struct span code, uint64_t address, struct instruction *ret);
	void (*destroy)(struct disasm *disasm);
	size_t unit; /* every instruction's size is a multiple of this */
};

must_check struct symv_error *zydis_decoder_create(const struct disasm_target *target, struct disasm **ret);
must_check struct symv_error *capstone_decoder_create(const struct disasm_target *target, struct disasm **ret);
