/*
 * Exact interpreted frames without BPF, and without ever tracing or signalling the program. A thread of ours waits on
 * each CPU, and the interrupt that takes a sample wakes it. The scheduler then runs it in place of the sampled thread,
 * before that has gone back to its own code. So the thread is held for as long as its frames are copied.
 *
 * The scheduler does not always oblige, so a copy counts only with proof: the kernel's records show that the thread was
 * preempted at once and did not run again, and its stack still has the bytes that the sample copied.
 */
#pragma once

#include "perf/ring_set.h"
#include "record/interpreters/registry.h"

struct holder;

/* All of these outlive the holder. */
struct holder_options {
	struct ring_set *set;
	size_t switch_source; /* which is off, and gives records of switches to the samples' rings */
	const struct live_procfs *procfs;
	struct interpreter_registry *registry;
};

/* Whether such a source has samples that can be held for, and that have nothing better. */
bool holder_is_needed_for(const struct ring_source *source);

/* On the thread that owns the set. From now on each sample wakes whoever polls its ring. */
must_check struct symv_error *holder_start(const struct holder_options *options, struct holder **ret);
/* False, with nothing freed, if a thread hangs in another process's memory. */
bool holder_destroy(struct holder *holder);

/* One other thread calls these, for samples in their order. */
bool holder_may_still_copy(struct holder *holder, const struct sample_head *head);
/* Empty if the sample has no copy. It lasts until the next call. */
struct span holder_pieces(struct holder *holder, const struct sample_head *head);
