/* CPU samples: their perf events, and a thread that moves them from the rings to a bounded queue. */
#pragma once

#include "model/recording.h"
#include "perf/ring_set.h"

struct sampler_options {
	const struct record_target *target;
	const struct live_procfs *procfs;
	uint32_t frequency;     /* in hertz */
	uint64_t register_mask; /* zero to let the kernel follow frame pointers */
	uint32_t stack_bytes;
};

/* What this machine and our privileges allowed. */
struct sampler_facts {
	struct sample_type type;
	uint32_t frequency;
	bool lacks_kernel;
	uint32_t depth_limit; /* of the kernel's call chains */
};

struct queued_sample {
	struct sample sample;
	uint64_t cgroup_id;
	bool lost_its_stack; /* the queue had no room for the bytes */
};

struct sampler;

must_check struct symv_error *sampler_create(const struct sampler_options *options, struct sampler **ret);
void sampler_destroy(struct sampler *sampler);
const struct sampler_facts *sampler_facts(const struct sampler *sampler);

/* Only once the target's mappings are being watched. */
must_check struct symv_error *sampler_start(struct sampler *sampler);
/* Leaves the last samples in the queue. */
void sampler_stop(struct sampler *sampler);

#define RESTING_STEP_MS 250
/* While it rests, samples come only that often, or when a ring is filling up. */
void sampler_set_resting(struct sampler *sampler, bool rests);

/* One other thread calls the rest. This takes in the samples up to nearly now, and gives that time. */
uint64_t sampler_collect(struct sampler *sampler);
/* The oldest collected one, or NULL. It lasts until sampler_pop(). */
const struct queued_sample *sampler_peek(struct sampler *sampler);
void sampler_pop(struct sampler *sampler);
/* How many were lost since the last call. */
uint64_t sampler_take_lost(struct sampler *sampler);
