/* The kernel functions that change how a stack is read. A call chain itself does not mark them. */
#pragma once

enum kernel_role {
	KERNEL_ROLE_NONE,
	KERNEL_ROLE_INTERRUPT_ENTRY,   /* the next frame was stopped, and made no call */
	KERNEL_ROLE_RETURN_TRAMPOLINE, /* of a return probe or the function graph tracer */
	KERNEL_ROLE_EXEC,
};

enum kernel_role kernel_role_of(const char *symbol);
