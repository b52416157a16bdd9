/* The part of a ring set that opens events on its target. */
#pragma once

#include "perf/ring_set.h"

/* The set has its rings and sources. */
must_check struct symv_error *ring_set_attach(struct ring_set *set, const struct ring_request *request);
