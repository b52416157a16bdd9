/* A view of the pieces of memory that were copied with one sample. */
#pragma once

#include "stack/interpreter.h"

/* All zeros is a valid start. It serves one sample after another. */
struct copied_memory {
	struct process_view view;
	uint32_t tid;
	struct span pieces;
	ARRAY(uint32_t) slots; /* a hash table by address, of the places of the pieces' bytes */
};

/* Gives the thread's state, or zero if the pieces have none. They must last as long as the view is read. */
uint64_t copied_memory_open(struct copied_memory *memory, struct span pieces, uint32_t tid);
void copied_memory_release(struct copied_memory *memory);

void copy_append_piece(struct buffer *pieces, uint64_t address, struct span bytes);
