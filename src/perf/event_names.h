/* The events that have a name on every machine, and those that libpfm4 knows for this one. */
#pragma once

#include <linux/perf_event.h>

#include "base/span.h"

typedef void event_name_visitor(void *context, const char *name);

/* Sets the type and config. False if there is no such name. */
bool event_name_find(struct span name, struct perf_event_attr *ret);
/* NULL if the event has none. */
const char *event_name_of(uint32_t type, uint64_t config);
void event_names_visit(event_name_visitor *visit, void *context);

/* A name from the processor's manual. False also if the library is not installed. */
bool event_name_ask_libpfm(const char *name, struct perf_event_attr *ret);
