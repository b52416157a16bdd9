/* Pieces of output that are formatted once and then copied for every sample that has them. */
#pragma once

#include "base/containers/array.h"
#include "base/io/buffer.h"

/* Append a piece to `text`, and then end it. All zeros is an empty list. */
struct text_list {
	struct buffer text;
	ARRAY(size_t) ends;
};

static inline void text_list_release(struct text_list *list)
{
	buffer_release(&list->text);
	free(list->ends.items);
}

static inline must_check struct symv_error *text_list_end(struct text_list *list)
{
	return array_append(&list->ends, list->text.size) ? buffer_check(&list->text) : error_no_memory();
}

static inline struct span text_list_get(const struct text_list *list, size_t index)
{
	size_t start = index ? list->ends.items[index - 1] : 0;
	return span_after(span_of(list->text.data, list->ends.items[index]), start);
}
