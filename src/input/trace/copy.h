/* Writes a trace.dat again with other kernel symbols. All else keeps its bytes, but for the offsets that move. */
#pragma once

#include "base/io/writer.h"
#include "input/trace/file.h"

/* trace-cmd gives an address the symbol before it, so a table needs these to say where it has no answer. */
#define TRACE_MARK_OWNER "__builtin__symvault"
#define TRACE_MARK_AMBIGUOUS "symvault_ambiguous"
#define TRACE_MARK_UNKNOWN "symvault_unknown"

must_check struct symv_error *trace_copy_with_kallsyms(const struct trace_file *file, struct span kallsyms,
						       struct writer *writer);
