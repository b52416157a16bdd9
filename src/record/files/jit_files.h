/*
 * The perf map and jitdump of one address space. They are found at its start, since by the end its container may be
 * gone. The perf map is followed as it grows; the jitdump has times of its own, and is copied at the end.
 */
#pragma once

#include "record/processes/change.h"
#include "record/processes/processes.h"

struct checks;

/* Where the files go. */
struct jit_outlet {
	struct event_sink *sink;
	struct file_table *files;
	struct checks *checks;         /* NULL in a snapshot, which copies the perf map whole */
	struct overwrites *overwrites; /* may be NULL */
};

/* Gives the process its `jit`, if it has none yet. */
must_check struct symv_error *jit_files_begin(struct process *process, const struct live_procfs *procfs,
					      uint64_t time_ns, const struct jit_outlet *outlet);
/* Takes the handle of the jitdump that the change has fetched. */
must_check struct symv_error *jit_files_add_dump(struct process *process, struct change *change);
/* Gets hold of the perf map, if that has appeared or been replaced by now. */
void jit_files_find(struct process *process, const struct jit_outlet *outlet);
/* Reads its new lines. */
void jit_files_look(struct process *process);
bool jit_files_have_news(const struct process *process);
/* Sends them, once it is known that no other program had the pid by that time. */
must_check struct symv_error *jit_files_send(struct process *process, uint64_t known_ns,
					     const struct jit_outlet *outlet);

/* How much of the perf map has been sent, to this capture or to an earlier one of its series. */
uint64_t jit_files_listed_size(const struct process *process);
/* Keeps, for the next capture of a series, that the lines in that much of the perf map no longer hold for this code. */
must_check struct symv_error *jit_files_note_replaced(struct process *process, uint64_t start, uint64_t size,
						      uint64_t listed_size);
/* Tells the next capture's process which lines of the perf map are out of date. */
must_check struct symv_error *jit_files_pass_on(const struct process *process, struct process *next);

/* `ended_ns` is zero for a process that outlives the recording. */
must_check struct symv_error *jit_files_capture(struct process *process, uint64_t ended_ns,
						const struct jit_outlet *outlet);
void jit_files_discard(struct process *process);
