/* Where a BPF trampoline ends. The kernel does not say, and what follows it may be a filter that has no symbol. */
#pragma once

#include "base/span.h"

/* Whether trampoline_size() knows the code of this ELF machine. */
bool trampoline_is_measurable(uint16_t machine);
/* `code` is the memory from the trampoline's address on. Zero unless it holds one that is written to its end. */
uint64_t trampoline_size(uint16_t machine, uint64_t address, struct span code);
