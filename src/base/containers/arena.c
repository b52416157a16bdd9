#include "base/containers/arena.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/pages.h"

enum {
	FIRST_BLOCK_SIZE = 1024,
	LARGEST_BLOCK_SIZE = HUGE_PAGE_SIZE
};

struct arena_block {
	struct arena_block *next;
	uint64_t data[];
};

void arena_release(struct arena *arena)
{
	while (arena->blocks) {
		struct arena_block *block = arena->blocks;
		arena->blocks = block->next;
		free(block);
	}
	*arena = (struct arena){ 0 };
}

void arena_adopt(struct arena *arena, struct arena *other)
{
	struct arena_block **last = &other->blocks;
	while (*last)
		last = &(*last)->next;
	*last = arena->blocks;
	arena->blocks = other->blocks;
	*other = (struct arena){ 0 };
}

void *arena_alloc_in_new_block(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		return NULL;
	size = (size + 7) & ~(size_t)7;
	size_t usual = MIN(MAX(arena->block_size * 2, FIRST_BLOCK_SIZE), LARGEST_BLOCK_SIZE);
	/* A large allocation gets a block of its own, and the current block stays in use. */
	bool own_block = size > usual / 4;
	struct arena_block *block = pages_allocate(1, own_block ? sizeof(*block) + size : usual);
	if (!block)
		return NULL;
	block->next = arena->blocks;
	arena->blocks = block;
	arena->block_size = usual;
	if (!own_block) {
		arena->next = (uint8_t *)block->data + size;
		arena->available = usual - sizeof(*block) - size;
	}
	return block->data;
}

void *arena_array(struct arena *arena, size_t count, size_t item_size)
{
	size_t size;
	void *memory = __builtin_mul_overflow(count, item_size, &size) ? NULL : arena_alloc(arena, size);
	return memory ? memset(memory, 0, size) : NULL;
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	void *copy = arena_alloc(arena, size);
	return copy && size ? memcpy(copy, data, size) : copy;
}

char *arena_string(struct arena *arena, struct span text)
{
	char *copy = arena_alloc(arena, text.size + 1);
	if (!copy)
		return NULL;
	if (text.size)
		memcpy(copy, text.data, text.size);
	copy[text.size] = 0;
	return copy;
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	int length = vsnprintf(NULL, 0, format, args);
	va_end(args);
	char *text = length < 0 ? NULL : arena_alloc(arena, (size_t)length + 1);
	if (!text)
		return NULL;
	va_start(args, format);
	vsnprintf(text, (size_t)length + 1, format, args);
	va_end(args);
	return text;
}

bool arena_own_string(struct arena *arena, const char **string)
{
	if (!*string)
		return true;
	*string = arena_string(arena, span_of_string(*string));
	return *string != NULL;
}
