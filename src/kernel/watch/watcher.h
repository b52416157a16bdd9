/*
 * The kernel's half of a recording: its symbols, and every change to modules, BPF code and stubs on the whole
 * machine, with the readings that bridge other tools' clocks. What privileges forbid is an EVENT_NOTE, not an error.
 *
 * feed.h reports the changes, and kallsyms_thread.h reads the symbols meanwhile. module_tracker.h and code_tracker.h
 * turn both into mappings with times. reading.h is the same for one moment, and freeze.h shows that to a workload.
 */
#pragma once

#include "model/event.h"

struct kernel_watch_options {
	bool copy_code; /* --kcore; it is an error if /proc/kcore cannot be read */
};

struct kernel_watcher;

/*
 * Returns once no change can be missed; the slow first read of kallsyms goes on in the background. The sink is called
 * from the watcher's own threads, which inherit the caller's signal mask. It must be thread-safe, and must not wait
 * for the disk. Call this before opening perf events that those threads would inherit.
 */
must_check struct symv_error *kernel_watcher_start(const struct kernel_watch_options *options, struct event_sink *sink,
						   struct kernel_watcher **ret);
/* Every unmapping and gap up to this time has been sent. It never waits, and any thread may call it. */
uint64_t kernel_watcher_complete_ns(struct kernel_watcher *watcher);
/* Call it after the last sample. Sends all that is still due, and returns the first failure of the watcher's threads.
 */
must_check struct symv_error *kernel_watcher_stop(struct kernel_watcher *watcher);
/* Stops it first, if that is still to do. */
void kernel_watcher_destroy(struct kernel_watcher *watcher);
DEFINE_SCOPED(struct kernel_watcher, kernel_watcher_destroy)
#define auto_kernel_watcher scoped(kernel_watcher_destroy_scoped)

/* The kernel as it is now, at time zero and with snapshot evidence. It works without perf events. */
must_check struct symv_error *kernel_snapshot_emit(const struct kernel_watch_options *options, struct event_sink *sink);
