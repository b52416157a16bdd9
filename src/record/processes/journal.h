/* Private to the watcher: sending one change, and keeping the table of processes in step with it. */
#pragma once

#include "base/containers/intern.h"
#include "record/files/jit_files.h"

struct journal {
	struct event_sink *sink;
	struct fetcher *fetcher;
	bool captures_jit_files;
	struct jit_outlet outlet;
	struct process_table processes;
	struct intern_table cgroups;
	size_t jit_count; /* of the processes that have JIT files */
};

void journal_release(struct journal *journal);

/* Except for a gap, a scan or an exec, the change's process must be in the table, or its parent for a fork. */
must_check struct symv_error *journal_apply(struct journal *journal, struct change *change);
/* For a process that has exited, or with a time of zero, for one that outlives the recording. */
must_check struct symv_error *journal_end_process(struct journal *journal, struct process *process, uint64_t time_ns);
