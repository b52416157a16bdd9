/* Telling code that a JIT replaced from code that it only patched, by two copies of one page. */
#pragma once

#include "record/checks/memory.h"

struct page_part {
	size_t from;
	size_t end;
};

/* Moves `part`, which starts as zeros, to the next bytes that were replaced. False at the end. */
bool jit_next_change(const uint8_t *before, const uint8_t *after, struct page_part *part);
