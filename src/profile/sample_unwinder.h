/* A perf.data holds stacks as the kernel gave them. This unwinds the copied ones, and checks the others. */
#pragma once

#include "resolve/capture.h"

/* Reads the samples of the capture's input into the sink, in their order. None of them has a `user` state. */
must_check struct symv_error *sample_unwinder_read(const struct symv_capture *capture, struct sample_sink *sink);
