#include "record/interpreters/copy.h"

#include "base/hash.h"
#include "record/checks/memory.h"

static size_t padded(uint64_t size)
{
	return (size_t)(size + sizeof(uint64_t) - 1) & ~(sizeof(uint64_t) - 1);
}

void copy_append_piece(struct buffer *pieces, uint64_t address, struct span bytes)
{
	buffer_append(pieces, span_of(&(struct memory_piece){ address, bytes.size }, sizeof(struct memory_piece)));
	buffer_append(pieces, bytes);
	buffer_fill(pieces, 0, padded(bytes.size) - bytes.size);
}

static struct memory_piece piece_before(const struct copied_memory *memory, size_t place)
{
	struct memory_piece piece;
	memcpy(&piece, memory->pieces.data + place - sizeof(piece), sizeof(piece));
	return piece;
}

/* The slot that has the address, or else the free one where it belongs. */
static uint32_t *slot_for(const struct copied_memory *memory, uint64_t address)
{
	size_t mask = memory->slots.count - 1, at = hash_pair(address, 0) & mask;
	while (memory->slots.items[at] && piece_before(memory, memory->slots.items[at]).address != address)
		at = (at + 1) & mask;
	return &memory->slots.items[at];
}

static bool read_memory(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	const struct copied_memory *memory = container_of(view, struct copied_memory, view);
	uint32_t place = *slot_for(memory, address);
	if (!place || piece_before(memory, place).size < size)
		return false;
	memcpy(ret, memory->pieces.data + place, size);
	return true;
}

static bool read_constant(struct process_view *view, uint64_t address, void *ret, size_t size)
{
	return live_read_bytes(container_of(view, struct copied_memory, view)->tid, address, ret, size);
}

/* Gives the place of the next piece's bytes, or zero if it is not whole. */
static size_t next_place(const struct copied_memory *memory, size_t place)
{
	size_t next = (place ? place + padded(piece_before(memory, place).size) : 0) + sizeof(struct memory_piece);
	return next <= memory->pieces.size && piece_before(memory, next).size <= memory->pieces.size - next ? next : 0;
}

uint64_t copied_memory_open(struct copied_memory *memory, struct span pieces, uint32_t tid)
{
	memory->view = (struct process_view){ .read_memory = read_memory, .read_constant = read_constant };
	memory->tid = tid;
	memory->pieces = span_head(pieces, UINT32_MAX);
	size_t count = 0, capacity = 1;
	for (size_t place = 0; (place = next_place(memory, place));)
		count++;
	while (capacity <= 2 * count)
		capacity *= 2;
	if (!array_reserve(&memory->slots, capacity))
		return 0;
	memory->slots.count = capacity;
	memset(memory->slots.items, 0, capacity * sizeof(*memory->slots.items));
	uint64_t state = 0;
	for (size_t place = 0; (place = next_place(memory, place));) {
		struct memory_piece piece = piece_before(memory, place);
		uint32_t *slot = slot_for(memory, piece.address);
		if (!piece.size)
			state = piece.address;
		else if (!*slot || piece_before(memory, *slot).size < piece.size)
			*slot = (uint32_t)place;
	}
	return state;
}

void copied_memory_release(struct copied_memory *memory)
{
	free(memory->slots.items);
}
