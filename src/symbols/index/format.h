/* The layout of an index, which docs/dwarf.md describes. Raise the version whenever it, or any answer, changes. */
#pragma once

#include <stdint.h>

#include "base/hash.h"

#define INDEX_MAGIC "SYMVINDX"

enum {
	INDEX_VERSION = 8,
	/* The magic, the version, the key, the body's size, the next unit, and two directories' offsets and lengths. */
	INDEX_HEADER_SIZE = 8 + 4 + 16 + 4 + 4 + 2 * 8,
	/* In place of the next volume's first unit. */
	INDEX_LAST_VOLUME = 0,
	/* Far more than lookups make, each of which adds a twentieth of the units or so. */
	INDEX_VOLUME_LIMIT = 256,
	/* An address, and the offset of the record that starts there. */
	INDEX_ENTRY_SIZE = 8 + 4,
	/* Each page of the body has a checksum. A lookup reads a few bytes in many places, so pages are small. */
	INDEX_PAGE_SIZE = 256,
	/* A lookup decodes half a block, and each block costs about 20 bytes. */
	INDEX_STRETCHES_PER_BLOCK = 8,
	/* A symbol without its aliases, a scope or a stretch: at most seven numbers of at most ten bytes. */
	INDEX_LONGEST_RECORD = 7 * 10,
};

/* The low bits of a stretch's first number; the others are its length. */
enum {
	STRETCH_NEW_SCOPE = 1 << 0,
	STRETCH_NEW_FILE = 1 << 1,
	STRETCH_DISCRIMINATOR = 1 << 2,
	STRETCH_FLAG_BITS = 3,
};

/* A stretch's file is this, or a unit's string number plus one. String number zero is "unknown". */
#define STRETCH_WITHOUT_LINE 0

static inline uint64_t index_page_count(uint64_t body_size)
{
	return (body_size + INDEX_PAGE_SIZE - 1) / INDEX_PAGE_SIZE;
}

static inline uint32_t index_checksum(struct span page)
{
	return (uint32_t)hash_bytes(page);
}

/* Small differences of either sign become small numbers. */
static inline uint32_t zigzag_encode(uint32_t difference)
{
	return difference << 1 ^ -(difference >> 31);
}

static inline uint32_t zigzag_decode(uint32_t number)
{
	return number >> 1 ^ -(number & 1);
}
