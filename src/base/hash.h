/* Hashes: quick ones for tables, and a digest that stands for a file's contents. */
#pragma once

#include "base/span.h"

struct digest {
	uint8_t bytes[16];
};

uint64_t hash_bytes(struct span bytes);

/* Every input bit reaches the low bits that index a table. */
static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
	uint64_t hash = (a ^ (a >> 32)) * UINT64_C(0x9e3779b97f4a7c15) + b;
	hash = (hash ^ (hash >> 29)) * UINT64_C(0xbf58476d1ce4e5b9);
	return hash ^ (hash >> 32);
}

/* XXH3-128, in its canonical byte order. */
struct digest digest_of(struct span bytes);

/* The same digest, of bytes that come in pieces. NULL without memory. */
struct digester *digester_create(void);
void digester_destroy(struct digester *digester);
void digester_add(struct digester *digester, struct span bytes);
struct digest digester_result(const struct digester *digester);

static inline struct span digest_span(const struct digest *digest)
{
	return span_of(digest->bytes, sizeof(digest->bytes));
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
	return span_equal(digest_span(a), digest_span(b));
}

/* All zeros stands for "not known". */
static inline bool digest_known(const struct digest *digest)
{
	return !digest_equal(digest, &(struct digest){ 0 });
}
