/* The pieces of text that tables, trees and pictures share. Names in them are escaped. */
#pragma once

#include "profile/query/labels.h"

/* The event's samples and time, and its change from the base. */
void format_event_totals(struct buffer *out, const struct reported_event *event);
/* Says that an input is damaged, and which options select samples. Nothing if the result has all that was recorded. */
void format_what_is_left_out(struct buffer *out, const struct query_result *result);
/* "mix (inlined)  /src/hash.c:12" */
void format_label(struct buffer *out, const struct label *label);
/* Whole lines that start with "# ": the totals, and any selection by names. */
void format_event_heading(struct buffer *out, const struct query_result *result, const struct reported_event *event);
/* "1.250s" or "1250", padded on the left. With `is_change` it has a sign. */
void format_amount(struct buffer *out, const struct event_side *side, double weight, bool is_change, int width);
