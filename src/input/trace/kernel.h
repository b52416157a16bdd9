/* What a trace.dat says about its kernel: the release, the clock, and the symbols that it carries. */
#pragma once

#include "input/input.h"
#include "input/trace/file.h"

must_check struct symv_error *trace_describe_machine(const struct trace_file *file, struct input *input);
/* Where the kernel and its modules were, if the instance's events are from the boot before; otherwise empty. */
struct span trace_last_boot_info(const struct trace_file *file, uint32_t instance);
/* With `last_boot_info`, the symbols are moved to where that boot had them. */
must_check struct symv_error *trace_describe_kernel(const struct trace_file *file, struct span last_boot_info,
						    struct input *input, struct event_sink *sink);
