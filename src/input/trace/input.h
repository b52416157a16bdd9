/* A trace.dat as an input. Each event is a sample; those of the function tracers and the stack events have frames. */
#pragma once

#include "input/input.h"
#include "input/trace/file.h"

bool trace_input_has_magic(struct span start);
must_check struct symv_error *trace_input_open(struct blob *file, const char *name, struct notices *notices,
					       struct input **ret);
/* Needs an input whose format is RECORDING_TRACE_DAT. */
const struct trace_file *trace_input_file(const struct input *input);
