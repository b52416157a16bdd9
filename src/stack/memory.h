/* The memory that a walk reads: the sample's own copy of its stack, and beyond that whatever the view has. */
#pragma once

#include "stack/machine.h"
#include "stack/unwind.h"

struct stack_memory {
	uint64_t start;
	struct span copy;
	struct process_view *view; /* may be NULL */
	bool missed;               /* a read has failed */
};

static inline bool stack_read(struct stack_memory *stack, uint64_t address, size_t size, uint64_t *ret)
{
	struct process_view *view = stack->view;
	uint8_t bytes[WORD_SIZE];
	struct cursor c = cursor_over(stack->copy);
	cursor_skip(&c, address - stack->start);
	if (unlikely(cursor_remaining(&c) < size) && size <= sizeof(bytes) && view && view->read_memory &&
	    view->read_memory(view, address, bytes, size))
		c = cursor_over(span_of(bytes, size));
	*ret = cursor_uint(&c, size);
	stack->missed |= cursor_failed(&c);
	return !cursor_failed(&c);
}
