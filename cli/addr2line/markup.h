/*
 * --filter-markup: the symbolizer markup that Fuchsia defined, and that sanitizers and LLVM's own tools can print.
 * Elements such as {{{module:...}}} and {{{mmap:...}}} describe a process, and {{{bt:...}}} and others are named by it.
 */
#pragma once

#include "addr2line/session.h"

/* Copies standard input to standard output. Files are found by build ID alone. */
must_check struct symv_error *markup_filter(struct session *session, bool keeps_colors);
