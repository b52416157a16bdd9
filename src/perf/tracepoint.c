#include "perf/tracepoint.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernel/live/files.h"

static uint32_t number_after(const char *text, const char *label)
{
	const char *found = strstr(text, label);
	return found ? (uint32_t)strtoul(found + strlen(label), NULL, 10) : 0;
}

bool tracepoint_read(int tracefs, struct span name, struct tracepoint_format *ret)
{
	*ret = (struct tracepoint_format){ 0 };
	const uint8_t *colon = name.size ? memchr(name.data, ':', name.size) : NULL;
	if (!colon || name.size > NAME_MAX || memchr(name.data, '/', name.size))
		return false;
	struct span system = span_head(name, (size_t)(colon - name.data)), event = span_after(name, system.size + 1);
	char path[2 * NAME_MAX];
	snprintf(path, sizeof(path), "events/%.*s/%.*s/format", SPAN_ARGS(system), SPAN_ARGS(event));
	live_read_short_file(tracefs, path, ret->text, sizeof(ret->text) - 1);
	ret->id = number_after(ret->text, "\nID: ");
	return ret->id != 0;
}

uint32_t tracepoint_field_offset(const struct tracepoint_format *format, const char *field)
{
	char label[64];
	snprintf(label, sizeof(label), " %s;\toffset:", field);
	return number_after(format->text, label);
}
