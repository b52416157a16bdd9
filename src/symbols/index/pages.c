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

/* Moves past a volume, and puts it in front of `*last`. Leaves the cursor failed for anything else. */
static struct symv_error *open_volume(struct blob *blob, const struct digest *key, struct cursor *rest,
				      struct index **last)
{
	struct cursor c = *rest;
	bool fits = span_is(cursor_take(&c, strlen(INDEX_MAGIC)), INDEX_MAGIC) && cursor_u32(&c) == INDEX_VERSION &&
		    span_equal(cursor_take(&c, sizeof(key->bytes)), digest_span(key));
	struct span body = cursor_take(rest, cursor_u32(&c));
	uint64_t page_count = index_page_count(body.size);
	struct span checksums = cursor_take(rest, page_count * sizeof(uint32_t));
	if (!fits || body.size < INDEX_HEADER_SIZE || cursor_failed(rest)) {
		cursor_fail(rest);
		return NULL;
	}
	struct index *index = calloc(1, sizeof(*index) + (size_t)page_count * sizeof(*index->checked));
	if (!index)
		return error_no_memory();
	*index = (struct index){ *last, cursor_u32(&c), blob_ref(blob), body, checksums };
	*last = index;
	if (!read_directory(&c, body.size, &index->symbols) || !read_directory(&c, body.size, &index->blocks) ||
	    !index_check(index, 0, INDEX_HEADER_SIZE))
		cursor_fail(rest);
	return NULL;
}

struct symv_error *index_open(struct blob *blob, const struct digest *key, struct index **ret, size_t *ret_next_unit)
{
	*ret = NULL;
	auto_index struct index *last = NULL;
	struct cursor c = cursor_over(blob_bytes(blob));
	for (size_t count = 0; cursor_remaining(&c) && count < INDEX_VOLUME_LIMIT; count++)
		TRY(open_volume(blob, key, &c, &last));
	bool is_sound = last && !cursor_failed(&c) && !cursor_remaining(&c);
	if (ret_next_unit)
		*ret_next_unit = is_sound ? last->next_unit : 0;
	if (is_sound && last->next_unit == INDEX_LAST_VOLUME)
		*ret = take_ptr(last);
	return NULL;
}

void index_destroy(struct index *index)
{
	while (index) {
		struct index *earlier = index->earlier;
		blob_unref(index->blob);
		free(index);
		index = earlier;
	}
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

static size_t task_count_of(const struct index *volume)
{
	return (volume->body.size - 1) / BYTES_PER_TASK + 1;
}

static struct symv_error *check_part(void *context, size_t task, __attribute__((unused)) unsigned int thread)
{
	struct index *index = context;
	for (; task >= task_count_of(index); index = index->earlier)
		task -= task_count_of(index);
	size_t offset = task * BYTES_PER_TASK;
	if (index_check(index, offset, MIN(index->body.size - offset, BYTES_PER_TASK)))
		return NULL;
	return error_new(SYMV_ERROR_CORRUPT, "a bad checksum");
}

bool index_is_whole(struct index *index, unsigned int threads)
{
	if (index->all_checked)
		return true;
	size_t task_count = 0;
	for (const struct index *volume = index; volume; volume = volume->earlier)
		task_count += task_count_of(volume);
	auto_error struct symv_error *err = parallel_for(threads, task_count, check_part, index);
	for (struct index *volume = index; volume; volume = volume->earlier)
		volume->all_checked = !err;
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
