/* Spreading independent tasks over threads. */
#pragma once

#include "base/error.h"

/* The CPUs that this process may use. */
unsigned int parallel_cpu_count(void);

/* `worker` is below the thread count, and no two tasks run at once with the same one. */
typedef struct symv_error *parallel_task(void *context, size_t index, unsigned int worker);

/*
 * Runs the task for each index below `count`, started in ascending order, on up to `threads` threads that include the
 * caller's. After a failure no more tasks start. Without threads to be had, the caller does it all.
 */
must_check struct symv_error *parallel_for(unsigned int threads, size_t count, parallel_task *task, void *context);
