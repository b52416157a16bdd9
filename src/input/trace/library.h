/* libtraceevent's printing of one record. It trusts its input, so only trace_printer.c's child process calls it. */
#pragma once

#include "base/io/buffer.h"
#include "input/trace/formats.h"

/*
 * The library is given no names. It prints each address that wants one as this mark and 16 hex digits, and then the
 * offset mark if the format asks for an offset too.
 */
#define TRACE_ADDRESS_MARK "\001\002\001"
#define TRACE_ADDRESS_DIGITS 16
#define TRACE_OFFSET_MARK "+0x5eed0ff5e7"

struct trace_library;

/* Only loads it. SYMV_ERROR_UNSUPPORTED if it is not installed, or the build left it out. Release it with free(). */
must_check struct symv_error *trace_library_load(const struct trace_formats *formats, struct trace_library **ret);
/* The text lasts until the next call. False without memory. What it allocates stays until the process ends. */
must_check bool trace_library_print(struct trace_library *library, const struct trace_format *format,
				    struct span record, struct span *ret);
