/* Prints what an inspection found, as `info` and `check` show it. */
#pragma once

#include "base/io/buffer.h"
#include "tools/inspection.h"

/* Everything but the damage, which belongs on standard error. */
void inspection_format_info(struct buffer *out, const struct inspection *inspection);
/* A line for each problem and note, and then the verdict. */
void inspection_format_check(struct buffer *out, const struct inspection *inspection);
