/*
 * Samples of every kind. plan.c chooses their perf events, and a thread moves them from the rings to a bounded queue.
 * On the way, the tracker of threads (record/threads) adds the waits, and the CPU time that no sample covers.
 *
 * The queue is sample_queue.h, and stacks.h completes the stacks that leave it. side_band.h brings the records of
 * processes, apart from the samples.
 */
#pragma once

#include "perf/throttling.h"
#include "record/sources/plan.h"
#include "record/sources/sample_queue.h"

struct interpreter;
struct sampler;

/* What the options point to must outlive the sampler, except for the target itself and the procfs. */
must_check struct symv_error *sampler_create(const struct sampler_options *options, struct sampler **ret);
void sampler_destroy(struct sampler *sampler);
const struct sampler_facts *sampler_facts(const struct sampler *sampler);

/* Only once the target's mappings are being watched. */
must_check struct symv_error *sampler_start(struct sampler *sampler);
/* Leaves the last samples in the queue. `command_cpu_ns` is what wait4() gave for the whole recording, or zero. */
void sampler_stop(struct sampler *sampler, uint64_t command_cpu_ns);

#define RESTING_STEP_MS 100
/* While it rests, samples come only that often, or when a ring is filling up. */
void sampler_set_resting(struct sampler *sampler, bool rests);

/* One other thread calls the rest. This takes in the samples up to nearly now, and gives that time. */
uint64_t sampler_collect(struct sampler *sampler);
/* The oldest collected one, or NULL. It lasts until sampler_pop(). */
const struct queued_sample *sampler_peek(struct sampler *sampler);
void sampler_pop(struct sampler *sampler);

/* Has the frames of this interpreter copied from now on, in each process whose vDSO is at that address. */
void sampler_add_interpreter(struct sampler *sampler, uint64_t vdso, const struct interpreter *interpreter);

/* Asks that the waits which go on be split in two, for the end of a capture. */
void sampler_request_split(struct sampler *sampler);
/* When that was last done, or zero. No sample that is due later has an earlier time. */
uint64_t sampler_split_ns(const struct sampler *sampler);

struct sampler_losses {
	uint64_t samples;
	/* The time in which switches were lost, so that waits are missing. Zero if there is none. */
	uint64_t waits_from_ns;
	uint64_t waits_until_ns;
	struct throttling_totals throttling;
	bool was_refused_stacks; /* of blocked threads, at any time */
};

/* Those since the last call. */
struct sampler_losses sampler_take_losses(struct sampler *sampler);
