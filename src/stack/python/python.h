/*
 * CPython 3.10 and later. build.c recognises a build, and takes the layout of its structures from layouts.inc or from
 * its own debug offsets. frames.c finds a thread and follows its frames, objects.c names them, and lines.c decodes
 * their lines. copy.bpf.h copies the same memory in the interrupt that takes a sample.
 *
 * Nothing is remembered from one sample to the next, since a code object's address goes to the next one at once.
 */
#pragma once

#include "stack/interpreter.h"

extern const struct interpreter_ops python_interpreter;
