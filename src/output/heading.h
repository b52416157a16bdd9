/* What the text formats say of an event as a whole. */
#pragma once

#include "profile/query/query.h"

/* Whole lines that start with "# ": the event's samples and time, its change from the base, and any selection by names.
 */
void format_event_heading(struct buffer *out, const struct query_result *result, const struct reported_event *event);
/* "1.250s" or "1250", padded on the left. With `is_change` it has a sign. */
void format_amount(struct buffer *out, const struct event_side *side, double weight, bool is_change, int width);
