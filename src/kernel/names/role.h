/* The kernel functions that change how a stack is read. A call chain itself does not mark them. */
#pragma once

#include <stdbool.h>

#include "symvault.h"

enum kernel_role {
	KERNEL_ROLE_NONE,
	KERNEL_ROLE_INTERRUPT_ENTRY,   /* the next frame was stopped, and made no call */
	KERNEL_ROLE_RETURN_TRAMPOLINE, /* its first byte is returned to, though no call precedes it */
	KERNEL_ROLE_EXEC,
	KERNEL_ROLE_TRACEPOINT, /* it calls a tracepoint's probes */
};

enum kernel_role kernel_role_of(const char *symbol);
/* Whether the innermost of the frames is a tracepoint: a function that a header defines, and its users inline. */
bool kernel_is_inlined_tracepoint(const struct symv_frame *frames, size_t count);
