/* What a perf.data says of threads that were not running: the samples of `perf record --off-cpu`, and the schedule. */
#pragma once

#include "input/perf/samples.h"
#include "input/waits/schedule.h"
#include "perf/stack.h"

/* Moves the recording's start back to that of its earliest wait, and notes whether it has totals. */
must_check struct symv_error *perf_off_cpu_describe(const struct perf_samples *samples);
/* Adds the pids of the processes that the file tells of. False without memory. */
must_check bool perf_off_cpu_list_processes(const struct perf_scan *scan, struct map *ret);
/*
 * Fills in the wait that such a sample stands for. A total of many waits gets no time, and so has names only where
 * every mapping that its process ever had agrees. False if it is damaged.
 */
bool perf_off_cpu_fill(struct perf_stack *stack, const struct perf_attr *attr, const struct map *processes,
		       struct perf_record *record);

must_check struct symv_error *perf_read_schedule(const struct perf_samples *samples, struct schedule *schedule);
