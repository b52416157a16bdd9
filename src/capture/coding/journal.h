/* Events, as a capture's journal members hold them. */
#pragma once

#include "capture/coding/manifest.h"

/* Any event but EVENT_CONTENT, whose bytes go in members of their own before journal_put_content(). */
void journal_put_event(struct buffer *out, const struct event *event);
void journal_put_content(struct buffer *out, const struct content_ref *content);
/* Promises that every change up to this time is in the journal. */
void journal_put_flush(struct buffer *out, uint64_t complete_ns);

/* Embed it in the reader's own struct. */
struct journal_visitor {
	struct symv_error *(*event)(struct journal_visitor *visitor, const struct event *event);
	struct symv_error *(*content)(struct journal_visitor *visitor, const struct content_ref *content);
	uint64_t complete_ns; /* of the last flush */
};

/* Damage ends the member, and sets `*ret_damaged`. */
must_check struct symv_error *journal_read(struct span member, struct journal_visitor *visitor, bool *ret_damaged);
