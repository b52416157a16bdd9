/* A hash of the code in each page of a captured file, so that a process's memory can be checked without the file. */
#pragma once

#include "model/object.h"
#include "record/checks/memory.h"

struct page_hashes;

/* NULL without memory. */
struct page_hashes *page_hashes_create(const struct object_info *info);
void page_hashes_destroy(struct page_hashes *hashes);
DEFINE_SCOPED(struct page_hashes, page_hashes_destroy)

/* Takes the bytes of each executable segment in order. `offset` counts from the start of the ELF file. */
void page_hashes_add(struct page_hashes *hashes, size_t segment, uint64_t offset, struct span piece);

/* The code in one page. Offsets from here on are those of mappings, which count from the start of a zip. */
struct hashed_page {
	uint32_t from;
	uint32_t size; /* zero if the page has no code */
	uint64_t hash;
	uint64_t segment_pages;
};

struct hashed_page page_hashes_at(const struct page_hashes *hashes, uint64_t offset);

static inline uint64_t hashed_page_hash(const struct hashed_page *page, const uint8_t *bytes)
{
	return hash_bytes(span_of(bytes + page->from, page->size));
}

static inline bool hashed_page_matches(const struct hashed_page *page, const uint8_t *bytes)
{
	return page->size && hashed_page_hash(page, bytes) == page->hash;
}

/* How many whole pages have this hash, and the offset of the last. */
size_t page_hashes_search(const struct page_hashes *hashes, uint64_t hash, uint64_t *ret_offset);
