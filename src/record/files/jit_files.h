/*
 * The perf map and jitdump of one address space. They grow while it lives, so they are copied at its end; but they are
 * found at the start, since by the end its container may be gone.
 */
#pragma once

#include "record/processes/change.h"
#include "record/processes/processes.h"

/* Gives the process its `jit`, if it has none yet. */
must_check struct symv_error *jit_files_begin(struct process *process, const struct live_procfs *procfs,
					      uint64_t time_ns);
/* Takes the handle of the jitdump that the change has fetched. */
must_check struct symv_error *jit_files_add_dump(struct process *process, struct change *change);
/* Gets hold of the perf map, if that has appeared by now. */
void jit_files_look(struct process *process);

/* `ended_ns` is zero for a process that outlives the recording. */
must_check struct symv_error *jit_files_capture(struct process *process, uint64_t ended_ns, struct file_table *files,
						struct event_sink *sink);
void jit_files_discard(struct process *process);
