/* The machines that recordings come from. */
#pragma once

#include "base/span.h"

/* EM_X86_64 for "x86_64". Zero if it is not known. */
uint16_t machine_from_uname(struct span name);
/* NULL if it is not known. */
const char *machine_name(uint16_t elf_machine);
