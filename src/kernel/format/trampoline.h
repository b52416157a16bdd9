/* Where a BPF trampoline ends. The kernel does not say, and what follows it may be a filter that has no symbol. */
#pragma once

#include "base/span.h"

/* `code` is the memory from the trampoline's address on. Zero if it does not look like one. */
uint64_t trampoline_size_x86(uint64_t address, struct span code);
