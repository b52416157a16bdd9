/* What a file's instructions say of a frame. A log seldom tells a return address from a PC, and the code does. */
#pragma once

#include "disasm/disasm.h"
#include "elf/elf.h"

struct log_sources;

struct log_decoder {
	struct disasm_target target;
	struct disasm *disasm;      /* NULL if it could not be made */
	struct symv_error *failure; /* why not */
};

/* Made once for each machine. The pointer lasts until the next call. */
must_check struct symv_error *log_decoder_for(struct log_sources *sources, const struct disasm_target *target,
					      const struct log_decoder **ret);

enum log_call {
	LOG_CALL_UNKNOWN, /* the file has no code there, or nothing here decodes it */
	LOG_CALL_NONE,
	LOG_CALL_FOUND,
};

/* Whether the instruction that ends at the address can be a call. `ret_target` is zero unless it holds its target. */
must_check struct symv_error *log_call_before(struct log_sources *sources, const struct elf *elf, elf_vaddr address,
					      enum log_call *ret, uint64_t *ret_target);

/* Whether the code there returns from a signal's handler. */
bool log_is_signal_return(const struct elf *elf, elf_vaddr address);
