/* One named address, as JSON and as text. */
#pragma once

#include "output/json.h"

/* Into the object that is open. Fields that are unknown are left out. */
void location_put_members(struct json *json, const struct symv_result *result);
void location_put_frames(struct json *json, const struct symv_frame *frames, size_t count);

/*
 * Whole lines. The first is about the real function, and each further one about what was inlined into the one above:
 *
 *     0x55d0c0a01234 hot+0x12 at /src/a.c:5 in /usr/bin/app+0x1234 (build-id)
 *         inlined leaf at /src/h.h:2:9
 *     0xffffffffc0170c48 ?? (ambiguous)
 */
void location_format_text(struct buffer *out, const struct symv_result *result);

/* "hot.cold+0x12": the real function of a named result, and the offset in its symbol if it has one. */
void location_format_function(struct buffer *out, const struct symv_result *result);
/* " at /src/a.c:5:9", as far as it is known. */
void location_format_place(struct buffer *out, const struct symv_frame *frame);
