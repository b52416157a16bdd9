/* Many small allocations that are freed together. All zeros is an empty arena. Allocations give NULL without memory. */
#pragma once

#include "base/scope.h"
#include "base/span.h"

struct arena {
	uint8_t *next;
	size_t available;
	struct arena_block *blocks;
	size_t block_size;
};

void arena_release(struct arena *arena);
/* Moves everything that `other` holds, such as a worker thread's results, into `arena`. */
void arena_adopt(struct arena *arena, struct arena *other);

void *arena_alloc_in_new_block(struct arena *arena, size_t size);

/* Uninitialized, and aligned to 8 bytes. */
static inline void *arena_alloc(struct arena *arena, size_t size)
{
	if (unlikely(size >= arena->available))
		return arena_alloc_in_new_block(arena, size);
	size = (size + 7) & ~(size_t)7;
	arena->next += size;
	arena->available -= size;
	return arena->next - size;
}

/* Zeroed. */
void *arena_array(struct arena *arena, size_t count, size_t item_size);
void *arena_copy(struct arena *arena, const void *data, size_t size);
/* A NUL-terminated copy. */
char *arena_string(struct arena *arena, struct span text);
printf_like(2, 3) char *arena_printf(struct arena *arena, const char *format, ...);
/* Points `*string` at a copy of itself, unless it is NULL. False without memory. */
must_check bool arena_own_string(struct arena *arena, const char **string);

/* Replaces borrowed bytes by a copy. False without memory. */
must_check static inline bool span_own(struct arena *arena, struct span *bytes)
{
	if (bytes->size == 0)
		return true;
	bytes->data = arena_copy(arena, bytes->data, bytes->size);
	return bytes->data != NULL;
}
