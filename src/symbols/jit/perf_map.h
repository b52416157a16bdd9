/* /tmp/perf-PID.map: lines of START SIZE NAME. It has no times, so code that was replaced cannot be told apart. */
#pragma once

#include "base/naming.h"
#include "base/offsets.h"

struct perf_map;

/* Lines of another shape are skipped. Copies what it needs. */
must_check struct symv_error *perf_map_create(struct span text, struct perf_map **ret);
void perf_map_destroy(struct perf_map *map);

/* Where entries with different names overlap, the reason is "ambiguous". */
void perf_map_name(const struct perf_map *map, const object_offset *addresses, size_t count, struct naming *ret);
