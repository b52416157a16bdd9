/* Which perf events a recording opens: what was asked for, as far as this machine and our privileges allow. */
#pragma once

#include "model/recording.h"
#include "perf/event_spec.h"
#include "perf/ring_set.h"

#define DEFAULT_FREQUENCY 999
#define WAITS_EVENT_NAME "off-cpu"

/* What the user asked for. */
struct sampling_request {
	const struct event_specs *events; /* NULL or empty for CPU time */
	uint32_t frequency;               /* in hertz; zero for the default, or if there is a period */
	uint32_t period;
	bool has_waits;
	bool skips_interpreters;
	bool copies_deep_stacks; /* where the machine allows it */
};

struct sampler_options {
	struct sampling_request request;
	const struct record_target *target;
	const struct live_procfs *procfs;
	uint64_t register_mask; /* zero to let the kernel follow frame pointers */
	uint32_t stack_bytes;
};

/* What this machine and our privileges allowed. */
struct sampler_facts {
	const struct sample_type *types;
	size_t type_count;
	uint32_t frequency;       /* zero if an event samples by count, so that nothing bounds the rate */
	uint32_t frequency_limit; /* the kernel's, if it is below what was asked for */
	bool lacks_kernel;
	bool lacks_wakers;
	uint32_t depth_limit; /* of the kernel's call chains */
};

enum source_role {
	SOURCE_SAMPLES,       /* the only role that several sources can have */
	SOURCE_QUICK_SAMPLES, /* the CPU clock at a higher rate, for short threads */
	SOURCE_SWITCHES,      /* a record whenever a thread starts or stops running */
	SOURCE_TASKS,         /* forks and exits, where they are needed while the switches are off */
	SOURCE_WAIT_STACKS,   /* a sample whenever a thread stops running */
	SOURCE_WAKINGS,
	SOURCE_HELD_SWITCHES, /* switches again, beside the samples, as proof that a thread was held */
	SOURCE_ROLE_COUNT
};

#define NO_SOURCE SIZE_MAX

struct source_use {
	enum source_role role;
	uint16_t type; /* of its samples */
	struct perf_layout layout;
	uint64_t interval_ns; /* between its samples; zero if it does not sample by time */
};

struct sample_plan {
	struct sampler_facts facts;
	ARRAY(struct ring_source) sources;
	ARRAY(struct source_use) uses; /* of each source */
	ARRAY(struct sample_type) types;
	/* NO_SOURCE if there is none. For SOURCE_SAMPLES it is the clock whose total must be all the CPU time. */
	size_t source_of_role[SOURCE_ROLE_COUNT];
	size_t ring_size;
	size_t apart_ring_size;
	bool has_waits;
	uint16_t wait_type;
	/* Offsets in the raw data of the scheduler's tracepoints. Zero without them. */
	uint32_t stopped_tid_field;
	uint32_t stopped_state_field;
	uint32_t woken_tid_field;
};

/* `ret` starts as zeros. Release it even after a failure. It borrows from the request's events. */
must_check struct symv_error *sample_plan_make(const struct sampler_options *options, struct sample_plan *ret);
void sample_plan_release(struct sample_plan *plan);
/* After the events could not be opened: goes from cycles to the clock, if nobody asked for cycles. Else false. */
bool sample_plan_give_up_cycles(struct sample_plan *plan, const struct sampler_options *options);
