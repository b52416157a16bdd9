/* Rules for code that linkers and the kernel supply without tables, recognized by its instructions. */
#pragma once

#include "elf/elf.h"
#include "stack/rule.h"

/* These leave `ret` alone, and give false, if the address is not in such code. */
bool stub_rule_for_plt(const struct machine *machine, const struct elf *elf, elf_vaddr address, struct rule *ret);
/* The address is that of the trampoline's first instruction, where a signal handler returns to. */
bool stub_rule_for_signal_return(const struct machine *machine, const struct elf *elf, elf_vaddr address,
				 struct rule *ret);

/* For a trampoline without a table, as musl's is. */
void stub_rule_for_x86_signal_frame(const struct machine *machine, struct rule *ret);
