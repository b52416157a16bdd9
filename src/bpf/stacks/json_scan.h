/*
 * Steps through JSON without building a tree, so that a dump of any size takes no memory and a cut one gives its
 * intact part. It follows only quotes and brackets, and checks no grammar.
 */
#pragma once

#include "base/span.h"

enum json_kind {
	JSON_NONE,
	JSON_WORD, /* a number, true, false or null */
	JSON_STRING,
	JSON_ARRAY,
	JSON_OBJECT,
};

struct json_item {
	enum json_kind kind;
	struct span text; /* without its quotes or brackets, and with its escapes */
	bool is_cut;
};

/* Moves the next item out of `rest`, which is what remains of an array or object. False at the end. */
bool json_next(struct span *rest, struct json_item *ret);
bool json_next_member(struct span *rest, struct span *ret_name, struct json_item *ret);
/* JSON_NONE if the item is no object, or lacks the member. */
struct json_item json_member(struct json_item object, const char *name);
