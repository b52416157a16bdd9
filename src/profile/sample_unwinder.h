/* Runs stack_complete() on those of a recording's samples that are still as the kernel gave them, on all CPUs. */
#pragma once

#include "resolve/capture.h"

/* Reads the samples of the capture's input into the sink, in their order. None of them is raw. */
must_check struct symv_error *sample_unwinder_read(const struct symv_capture *capture, struct sample_sink *sink);
