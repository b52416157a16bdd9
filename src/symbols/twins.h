/*
 * Twins are different functions that a linker or compiler folded into one piece of code, so that an address there can
 * be any of them. Other aliases are merely more names for one function.
 */
#pragma once

#include "base/naming.h"
#include "elf/elf.h"

/* GNU ld folds nothing, so in its files several global names of C at one address are aliases by design. */
bool linker_may_fold(const struct elf *elf);
/* Sets `twins` from the symbols, and from the twin that debug information may have put there. False without memory. */
must_check bool twins_list(struct naming *naming, bool by_folding_linker, struct arena *arena);
