/*
 * A process's core dump as a recording: one address space, and one sample for each thread.
 *
 * unpack.c inflates a compressed core, and file.c reads its notes and its memory. images.c works out which code was
 * mapped where, and identifies each file by its dumped first page. input.c gives each thread's registers as a raw
 * sample, which stack_complete() unwinds over the core's memory. signal.c says what caused the signal.
 */
#pragma once

#include "input/input.h"

bool core_input_has_magic(struct span start);
must_check struct symv_error *core_input_open(struct blob *file, const char *name, struct notices *notices,
					      struct input **ret);
