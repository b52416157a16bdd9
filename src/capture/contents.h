/* The files and tables in a capture, which are inflated when they are asked for. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "capture/coding/journal.h"
#include "capture/container/archive.h"

struct listed_content {
	struct content_ref ref;
	_Atomic(struct blob *) on_disk; /* once it has been inflated to a temporary file */
};

/* Set the first two, and zero the rest. */
struct content_list {
	const struct archive *archive;
	const char *capture_name;
	ARRAY(struct listed_content) all;
	struct map latest; /* the place in `all` of each object's content of each kind */
};

void content_list_release(struct content_list *list);
must_check bool content_list_add(struct content_list *list, const struct content_ref *content);
/* NULL if there is none. */
struct listed_content *content_list_find(const struct content_list *list, object_id object, enum content_kind kind);
bool content_has_all_parts(const struct content_list *list, const struct content_ref *content);
/* Thread-safe. */
must_check struct symv_error *content_inflate(const struct content_list *list, struct listed_content *content,
					      struct blob **ret);
