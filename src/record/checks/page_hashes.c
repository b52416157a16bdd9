#include "record/checks/page_hashes.h"

#include "base/containers/array.h"

struct hashed_segment {
	uint64_t start;
	uint64_t size; /* so far */
	size_t first;  /* the index of its first hash */
};

struct page_hashes {
	uint64_t embedded_at;
	ARRAY(uint64_t) hashes;
	ARRAY(struct hashed_segment) segments;
	size_t last_segment;
	uint8_t page[CODE_PAGE_SIZE]; /* the code of the last page so far */
};

struct page_hashes *page_hashes_create(const struct object_info *info)
{
	struct page_hashes *hashes = calloc(1, sizeof(*hashes));
	if (hashes) {
		hashes->embedded_at = info->embedded_at.value;
		hashes->last_segment = SIZE_MAX;
	}
	return hashes;
}

void page_hashes_destroy(struct page_hashes *hashes)
{
	if (!hashes)
		return;
	free(hashes->hashes.items);
	free(hashes->segments.items);
	free(hashes);
}

/* Without memory the rest of the file goes unchecked. */
void page_hashes_add(struct page_hashes *hashes, size_t segment, uint64_t offset, struct span piece)
{
	offset += hashes->embedded_at;
	if (segment != hashes->last_segment &&
	    !array_append(&hashes->segments, (struct hashed_segment){ .start = offset, .first = hashes->hashes.count }))
		return;
	hashes->last_segment = segment;
	struct hashed_segment *last = &hashes->segments.items[hashes->segments.count - 1];
	if (offset != last->start + last->size)
		return;
	while (piece.size) {
		uint64_t in_page = (last->start + last->size) % CODE_PAGE_SIZE;
		size_t earlier = (size_t)MIN(in_page, last->size);
		struct span part = span_head(piece, CODE_PAGE_SIZE - in_page), code = part;
		if (part.size < CODE_PAGE_SIZE) {
			memcpy(hashes->page + earlier, part.data, part.size);
			code = span_of(hashes->page, earlier + part.size);
		}
		hashes->hashes.count -= earlier != 0;
		if (!array_append(&hashes->hashes, hash_bytes(code)))
			return;
		last->size += part.size;
		piece = span_after(piece, part.size);
	}
}

static uint64_t page_count(const struct hashed_segment *segment)
{
	return segment->size ? (segment->start % CODE_PAGE_SIZE + segment->size - 1) / CODE_PAGE_SIZE + 1 : 0;
}

struct hashed_page page_hashes_at(const struct page_hashes *hashes, uint64_t offset)
{
	for (size_t i = 0; hashes && i < hashes->segments.count; i++) {
		const struct hashed_segment *segment = &hashes->segments.items[i];
		uint64_t index = offset / CODE_PAGE_SIZE - segment->start / CODE_PAGE_SIZE;
		if (index >= page_count(segment))
			continue;
		uint64_t start = MAX(offset, segment->start);
		return (struct hashed_page){
			.from = (uint32_t)(start - offset),
			.size = (uint32_t)(MIN(offset + CODE_PAGE_SIZE, segment->start + segment->size) - start),
			.hash = hashes->hashes.items[segment->first + index],
			.segment_pages = page_count(segment),
		};
	}
	return (struct hashed_page){ 0 };
}

size_t page_hashes_search(const struct page_hashes *hashes, uint64_t hash, uint64_t *ret_offset)
{
	size_t found = 0;
	for (size_t i = 0; hashes && i < hashes->segments.count; i++) {
		const struct hashed_segment *segment = &hashes->segments.items[i];
		for (uint64_t index = 0, count = page_count(segment); index < count; index++) {
			if (hashes->hashes.items[segment->first + index] == hash) {
				*ret_offset = (segment->start / CODE_PAGE_SIZE + index) * CODE_PAGE_SIZE;
				found++;
			}
		}
	}
	return found;
}
