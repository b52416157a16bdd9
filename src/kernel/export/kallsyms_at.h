/* A capture's kernel symbols as they were at one time, in the format of /proc/kallsyms. */
#pragma once

#include "base/io/buffer.h"

/* A time of zero is the end of the recording. It warns of the owners that it cannot give. */
must_check struct symv_error *kallsyms_at(const struct symv_capture *capture, uint64_t time_ns, struct buffer *ret);
