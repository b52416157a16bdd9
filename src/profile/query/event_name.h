/* The many spellings of one event. */
#pragma once

#include "model/recording.h"

/* Names that stand for a unit, whatever the events are called. */
#define EVENT_NAME_WALL "wall"
#define EVENT_NAME_OFF_CPU "off-cpu"

/* "cycles" of "cycles:u", "cpu-cycles" and "cpu_core/cycles,period=9/P". A tracepoint's name stays whole. */
struct span event_plain_name(const struct sample_type *type);
/* Whether the user means this event. "sched_switch" means "sched:sched_switch", and the other way round. */
bool event_is_called(const struct sample_type *type, const char *wanted);
/* How well two events compare with each other: zero if they do not, and more the more alike they are. */
int event_likeness(const struct sample_type *a, const struct sample_type *b);
