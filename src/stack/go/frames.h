/*
 * Go has no .eh_frame, and its leaf functions keep no frame pointer, so a walk by frame pointers would skip their
 * callers. Its runtime's own table gives the size of the frame at each instruction.
 */
#pragma once

#include "stack/runtime.h"

extern const struct runtime go_runtime;
