/*
 * Follows processes, and sends their events in time order, each mapping tied to the file that was mapped. One thread
 * calls all of this: watcher_collect() and watcher_advance(), every so often or when the bell rings.
 *
 * Each record becomes a change (change.h), which waits for what it needs from /proc. journal.h then sends it, and
 * updates the table in processes.h. scan.h supplies the processes that have no records.
 */
#pragma once

#include "perf/ring_set.h"
#include "record/processes/processes.h"

struct watcher;

struct watcher_options {
	struct record_target target;
	/*
	 * Its sink takes every event, and must be thread-safe, since objects come from other threads. Without an
	 * outbox, an object comes before its first mapping, unless the file is very slow to read.
	 */
	struct file_table_options files;
	bool is_snapshot; /* no perf events: only the processes as they are now, at time zero */
	bool only_news;   /* leaves out the processes that are running already, until they exec or map something */
	bool is_prompt;   /* the bell rings for every change */
	/* A running one of the same target, whose events and processes this takes up. Used only during the start. */
	struct watcher *predecessor;
};

/* The target's pids must outlive the watcher. */
must_check struct symv_error *watcher_start(const struct watcher_options *options, struct watcher **ret);
/* False if a thread hangs in a file. Then nothing is freed, and the sink must stay valid until the program ends. */
bool watcher_destroy(struct watcher *watcher);
DEFINE_SCOPED(struct watcher, watcher_destroy)
#define auto_watcher scoped(watcher_destroy_scoped)

/* A descriptor to poll, and for how long at most. */
int watcher_bell(const struct watcher *watcher);
int watcher_timeout_ms(const struct watcher *watcher);
/* Whether it waits for no file and no scan, so that it can be left alone for longer than that. */
bool watcher_is_idle(const struct watcher *watcher);

/* Takes in the changes up to now. */
must_check struct symv_error *watcher_collect(struct watcher *watcher);
typedef void interpreter_visitor(void *context, uint64_t vdso, const struct interpreter *interpreter);
/* Visits the interpreters that collected changes map, once each. This is long before the samples come to them. */
void watcher_announce_interpreters(struct watcher *watcher, interpreter_visitor *visit, void *context);
/* Sends the collected ones up to a time. It stops short at one whose file is still being fetched. */
must_check struct symv_error *watcher_advance(struct watcher *watcher, uint64_t until_ns);
/* Every change up to this time has been sent. */
uint64_t watcher_reached(const struct watcher *watcher);

/*
 * The process of a sample at the time that has been reached. One that was not known is read from /proc first: then
 * this gives NULL, and the caller must advance and ask again. `cgroup_id` is zero if the sample has none.
 */
must_check struct symv_error *watcher_process(struct watcher *watcher, const struct sample_head *sample,
					      uint64_t cgroup_id, struct process **ret);

/* Has the code that the finished stack runs through checked. The process may be NULL. */
void watcher_note_stack(struct watcher *watcher, struct process *process, const struct sample *sample);
/* Starts the checks that are due. Gives the time up to which none can take a name away any more. */
uint64_t watcher_check(struct watcher *watcher);

/* Ends the watching. What has happened until now can still be collected. */
void watcher_stop(struct watcher *watcher);
/* Sends all that is left, and waits for the files. */
must_check struct symv_error *watcher_finish(struct watcher *watcher);
/* As its capture of a series starts to get the samples: learns what the predecessor has seen of generated code. */
must_check struct symv_error *watcher_take_over(struct watcher *watcher, const struct watcher *predecessor);
