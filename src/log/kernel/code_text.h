/* The instructions of a "Code:" line, as one line of text. */
#pragma once

#include "base/io/buffer.h"
#include "disasm/disasm.h"
#include "log/frame.h"

/* Jumps within the function of `pc` are shown by its symbol, if it has one. */
void log_format_code(struct buffer *out, struct disasm *disasm, const struct log_code *code,
		     const struct log_frame *pc);
