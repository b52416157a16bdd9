/* The bytes of an open index. No answer rests on a page whose checksum has not been compared. Thread-safe. */
#pragma once

#include <stdatomic.h>

#include "base/cursor.h"
#include "symbols/index/format.h"
#include "symbols/index/index.h"

struct index_directory {
	size_t offset;
	size_t count;
};

/* One volume. The last stands for the index, and has the symbols. */
struct index {
	struct index *earlier;
	uint32_t next_unit;
	struct blob *blob;
	struct span body;
	struct span checksums;
	struct index_directory symbols;
	struct index_directory blocks;
	bool all_checked;
	atomic_bool checked[]; /* by page */
};

/* Whether these bytes of the body, which must exist, are as they were written. */
bool index_check(struct index *index, size_t offset, size_t size);

/* A cursor over at most `size` checked bytes. It has failed if they are damaged, or start outside the body. */
static inline struct cursor index_cursor(struct index *index, uint64_t offset, uint64_t size)
{
	bool inside = offset < index->body.size;
	struct span bytes = span_of(index->body.data + (inside ? offset : 0),
				    inside ? (size_t)MIN(size, index->body.size - offset) : 0);
	struct cursor c = cursor_over(bytes);
	if (!inside || (!index->all_checked && !index_check(index, (size_t)offset, bytes.size)))
		cursor_fail(&c);
	return c;
}

/* NULL if it is damaged. */
const char *index_string(struct index *index, uint64_t offset);
