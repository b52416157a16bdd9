/* The signal that a core was dumped for. x86-64 and arm64 number signals alike. */
#pragma once

#include "base/io/buffer.h"

/* Appends what the siginfo_t says, if it is that signal's: "address 0x10 is not mapped", or "sent by process 1". */
void core_signal_format_cause(struct buffer *out, uint16_t number, struct span info, uint32_t own_pid);
