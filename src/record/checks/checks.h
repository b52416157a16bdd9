/*
 * Code can change under its mapping in many ways that no event reports, so the recorder looks at the code itself.
 *
 * checks.c keeps the pages that samples run through, and decides when each is due. reading.c reads them on another
 * thread, and compares them with the page_hashes.c of the captured file; file_changes.c narrows a difference down to
 * functions. verdicts.c puts what was found into the journal, back-dated to the last check that held. Generated code
 * has no file, so it is compared with its last copy, by jit_changes.c; hotspot.c knows Java's methods by number.
 *
 * The watcher's thread calls all of this, and never waits for a process.
 */
#pragma once

#include "record/processes/processes.h"

struct checks;

struct checks_options {
	struct event_sink *sink;
	const struct live_procfs *procfs;
	struct file_table *files;
	struct process_table *processes;
	bool has_samples; /* without them, every resident page of a process that has run is read in turn */
};

must_check struct symv_error *checks_create(const struct checks_options *options, struct checks **ret);
/* Whether every reading had ended by that time. Until they have, it cannot be destroyed. */
bool checks_wait(struct checks *checks, uint64_t until_ns);
void checks_destroy(struct checks *checks);

/* The sample is at the time that the journal has reached. */
void checks_note_stack(struct checks *checks, struct process *process, const struct sample *sample);
/* A perf map has a new line for this code. */
void checks_note_listed(struct checks *checks, struct process *process, uint64_t start, uint64_t size);
/* A perf map has appeared, which may be the last thing that the process does. */
void checks_note_new_map(struct checks *checks, struct process *process);
/* Gives the next capture of a series the last copies, so that it sees a change that came between the two. */
void checks_take_over(struct checks *checks, struct process *process, const struct process *before);
/* Whether the process's memory cannot be read. */
bool checks_are_denied(const struct process *process);

/* Whether a JIT is reusing addresses. The samples between two looks then have no name, so looks should be frequent. */
bool checks_are_pressing(const struct checks *checks);

/* Starts reading what is due, or with `is_last` all that waits. Gives the time up to which no verdict is to come. */
uint64_t checks_start(struct checks *checks, uint64_t reached_ns, bool is_last);
/* Sends the verdicts of the readings that had ended by then. Call it before the journal moves past that time. */
must_check struct symv_error *checks_settle(struct checks *checks, uint64_t time_ns);
/* Before the process's address space is gone from the table. */
void checks_end_process(struct checks *checks, struct process *process);
