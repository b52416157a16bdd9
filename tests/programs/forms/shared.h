/* Inlined into every unit, so that units share abstract functions and types for dwz to move. */
#pragma once

enum ring_state {
	RING_OPEN,
	RING_CLOSED
};

struct ring {
	unsigned long items[16];
	unsigned int head;
	enum ring_state state;
};

static inline unsigned long mix(unsigned long value)
{
	value ^= value >> 13;
	return value * 0x9e3779b1UL;
}

static inline void ring_push(struct ring *ring, unsigned long value)
{
	if (ring->state == RING_OPEN)
		ring->items[ring->head++ % 16] = mix(value);
}

static inline void ring_fill(struct ring *ring, unsigned long count)
{
	for (unsigned long i = 0; i < count; i++)
		ring_push(ring, mix(i) + count);
}

unsigned long drain(struct ring *ring);
unsigned long checked_sum(struct ring *ring, unsigned long count);
