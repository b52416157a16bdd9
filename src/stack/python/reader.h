/* One reading of a thread. Whatever it reads, copy.bpf.h must have copied. */
#pragma once

#include "stack/interpreter.h"
#include "stack/python/layout.h"

/* The start of a structure. */
struct python_head {
	size_t size;
	uint8_t bytes[PYTHON_HEAD_LIMIT];
};

/* The last frame's, which spares a recursion most of its reads. */
struct python_code {
	uint64_t address;
	struct python_head head;
	const struct source_function *function;
	bool is_internal; /* no Python source has it */
	struct span lines;
	size_t file_size; /* the file's name is at the start of the stack's scratch */
	uint64_t file_address;
};

struct python_reader {
	const struct interpreter *interpreter;
	struct python_facts facts;
	struct process_view *view;
	struct interpreted_stack *stack;
	uint32_t steps_left;
	uint64_t code_type;
	struct python_code code;
};

static inline bool python_read_head(const struct python_reader *reader, uint64_t address, size_t size,
				    struct python_head *ret)
{
	ret->size = size;
	return address && reader->view->read_memory(reader->view, address, ret->bytes, size);
}

/* Zero for a member that is absent. */
static inline uint64_t python_member(const struct python_head *head, uint16_t offset, size_t size)
{
	struct cursor c = cursor_over(span_after(span_of(head->bytes, head->size), offset));
	return cursor_uint(&c, size);
}

static inline uint64_t python_pointer(const struct python_head *head, uint16_t offset)
{
	return python_member(head, offset, sizeof(uint64_t));
}

/* Zero if it is absent, or cannot be read. */
static inline uint64_t python_read_member(const struct python_reader *reader, uint64_t address, uint16_t offset,
					  size_t size)
{
	struct python_head head;
	return address && offset != PYTHON_ABSENT && python_read_head(reader, address + offset, size, &head)
		       ? python_member(&head, 0, size)
		       : 0;
}

static inline uint64_t python_read_pointer(const struct python_reader *reader, uint64_t address, uint16_t offset)
{
	return python_read_member(reader, address, offset, sizeof(uint64_t));
}

uint64_t python_find_thread(const struct interpreter *interpreter, struct process_view *view, uint32_t tid,
			    uint64_t hint);
void python_read_stack(const struct interpreter *interpreter, struct process_view *view, uint64_t state,
		       struct interpreted_stack *stack);

/* Adds it to the stack, unless it is the interpreter's own. False if it is damaged. */
bool python_add_frame(struct python_reader *reader, const struct python_head *frame);

/* The line of the instruction with that index, which is -1 before the first. Zero if it has none. */
uint32_t python_line_of_3_10(struct span table, uint32_t first_line, int64_t index);
uint32_t python_line(struct span table, uint32_t first_line, int64_t index);
