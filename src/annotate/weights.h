/* Adds a profile's samples to many shares in one pass over its stacks. All zeros is empty. */
#pragma once

#include "model/annotation.h"
#include "profile/query/query.h"

/* A stack that has the location adds to the share's total. */
struct weight_link {
	struct annotated_share *share;
	uint32_t location;
	bool is_innermost; /* and one that ends there, to its own weight */
};

struct weights {
	ARRAY(struct weight_link) links;
};

static inline must_check struct symv_error *weights_link(struct weights *weights, uint32_t location,
							 struct annotated_share *share, bool is_innermost)
{
	struct weight_link link = { .share = share, .location = location, .is_innermost = is_innermost };
	return array_append(&weights->links, link) ? NULL : error_no_memory();
}

/* Adds the event's samples to the linked shares, and forgets the links. */
must_check struct symv_error *weights_add(struct weights *weights, const struct event_side *event);
