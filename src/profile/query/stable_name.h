/* Function names without the parts that change from one build to the next. */
#pragma once

#include "base/io/buffer.h"

/* Appends the demangled name without compiler suffixes, Rust hashes and BPF tags. */
void format_stable_name(struct buffer *out, struct span name);
