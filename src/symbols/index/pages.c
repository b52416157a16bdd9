#include "symbols/index/pages.h"

#include "base/threads/parallel.h"

enum {
	BYTES_PER_TASK = 2 << 20
};

static bool read_directory(struct cursor *c, uint64_t body_size, struct index_directory *ret)
{
	ret->offset = cursor_u32(c);
	ret->count = cursor_u32(c);
	return ret->offset + (uint64_t)ret->count * INDEX_ENTRY_SIZE <= body_size;
}

struct symv_error *index_open(struct blob *blob, const struct digest *key, struct index **ret)
{
	*ret = NULL;
	struct span bytes = blob_bytes(blob);
	struct cursor c = cursor_over(bytes);
	if (!span_is(cursor_take(&c, strlen(INDEX_MAGIC)), INDEX_MAGIC) || cursor_u32(&c) != INDEX_VERSION ||
	    !span_equal(cursor_take(&c, sizeof(key->bytes)), digest_span(key)))
		return NULL;
	uint32_t body_size = cursor_u32(&c);
	uint64_t page_count = index_page_count(body_size);
	if (body_size < INDEX_HEADER_SIZE || bytes.size != body_size + page_count * sizeof(uint32_t))
		return NULL;
	auto_index struct index *index = calloc(1, sizeof(*index) + (size_t)page_count * sizeof(*index->checked));
	if (!index)
		return error_no_memory();
	index->blob = blob_ref(blob);
	index->body = span_head(bytes, body_size);
	index->checksums = span_after(bytes, body_size);
	if (read_directory(&c, body_size, &index->symbols) && read_directory(&c, body_size, &index->blocks) &&
	    index_check(index, 0, INDEX_HEADER_SIZE))
		*ret = take_ptr(index);
	return NULL;
}

void index_destroy(struct index *index)
{
	if (index)
		blob_unref(index->blob);
	free(index);
}

bool index_check(struct index *index, size_t offset, size_t size)
{
	for (size_t page = offset / INDEX_PAGE_SIZE; page * INDEX_PAGE_SIZE < offset + size; page++) {
		if (atomic_load_explicit(&index->checked[page], memory_order_relaxed))
			continue;
		struct cursor stored = cursor_over(span_after(index->checksums, page * sizeof(uint32_t)));
		struct span bytes = span_head(span_after(index->body, page * INDEX_PAGE_SIZE), INDEX_PAGE_SIZE);
		if (cursor_u32(&stored) != index_checksum(bytes))
			return false;
		atomic_store_explicit(&index->checked[page], true, memory_order_relaxed);
	}
	return true;
}

static struct symv_error *check_part(void *context, size_t task, __attribute__((unused)) unsigned int thread)
{
	struct index *index = context;
	size_t offset = task * BYTES_PER_TASK;
	if (index_check(index, offset, MIN(index->body.size - offset, BYTES_PER_TASK)))
		return NULL;
	return error_new(SYMV_ERROR_CORRUPT, "a bad checksum");
}

bool index_is_whole(struct index *index, unsigned int threads)
{
	if (index->all_checked)
		return true;
	auto_error struct symv_error *err =
		parallel_for(threads, (index->body.size - 1) / BYTES_PER_TASK + 1, check_part, index);
	index->all_checked = !err;
	return !err;
}

const char *index_string(struct index *index, uint64_t offset)
{
	/* The body ends in a NUL, so every string that starts in it also ends in it. */
	if (index->all_checked)
		return span_string_at(index->body, offset);
	for (uint64_t part = offset;; part += INDEX_PAGE_SIZE - part % INDEX_PAGE_SIZE) {
		struct cursor c = index_cursor(index, part, INDEX_PAGE_SIZE - part % INDEX_PAGE_SIZE);
		if (cursor_failed(&c))
			return NULL;
		if (memchr(c.next, 0, cursor_remaining(&c)))
			return (const char *)index->body.data + offset;
	}
}
