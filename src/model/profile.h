/*
 * Named samples: what every output is made from. It is a set of tables that refer to each other by index, in which each
 * distinct process, thread, location and stack stands once. Counts sum the samples; the samples themselves are
 * replayed.
 */
#pragma once

#include "model/jit_runtime.h"
#include "model/recording.h"
#include "model/sample.h"

/* Where a location's object was mapped. */
struct profile_mapping {
	uint64_t start;
	uint64_t end;
	uint64_t offset;
	const char *object;
	struct span build_id;
	/* A process and a time that had it, to ask the capture what else was mapped then. */
	const struct symv_capture *capture;
	uint64_t seen_ns;
	uint32_t seen_pid;
};

#define PROFILE_NO_MAPPING UINT32_MAX

/* What results have for an object, where they stand for no code in a file. */
#define PYTHON_OBJECT "[python]"
#define SKIPPED_NATIVE_OBJECT "[native]"

struct profile_location {
	const struct symv_result *result;
	const struct symv_location *place;
	uint32_t mapping; /* an index, or PROFILE_NO_MAPPING */
	uint8_t kind;     /* enum frame_kind */
	bool is_return;
	bool is_in_perf_map;
};

struct profile_stack {
	const uint32_t *locations; /* leaf first */
	uint32_t depth;
	bool truncated;
	bool is_unsampled; /* it has no frames, and stands for time that no sample covers */
	enum truncation truncation;
};

/* Equal strings of processes and threads have one address. They are "" if unknown. */
struct profile_process {
	uint32_t pid;
	uint32_t inner_pid; /* zero if unknown */
	const char *comm;   /* of its first thread */
	const char *cgroup;
	const struct jit_runtime *runtime; /* NULL if it has no known one */
};

struct profile_thread {
	uint32_t process;
	uint32_t tid;
	const char *comm;
	uint64_t samples_read; /* before any filter */
	bool is_idle;          /* it waited from the start of the selected time to its end */
};

#define PROFILE_NO_THREAD UINT32_MAX

/* The samples that share a type, a thread and a stack, and if they are waits a state and a waker. */
struct profile_count {
	uint32_t type;
	uint32_t thread;
	uint32_t stack;
	uint32_t waker; /* a thread, or PROFILE_NO_THREAD */
	enum wait_state state;
	uint64_t samples; /* zero for what is unsampled */
	uint64_t period;
};

struct profile_sample {
	struct sample_head head; /* its `type` is an index into the profile's types */
	uint32_t thread;
	uint32_t stack;
	uint32_t waker;
	enum wait_state state;
	struct span text;
};

struct time_range {
	uint64_t start_ns;
	uint64_t end_ns;
};

/* The periods that one type's samples have. */
struct period_range {
	uint64_t least;
	uint64_t most;
};

typedef struct symv_error *profile_sample_visitor(void *context, const struct profile_sample *sample);

struct profile {
	const struct recording *const *recordings;
	size_t recording_count;
	const struct sample_type *types;    /* of all the inputs, merged by name */
	const struct period_range *periods; /* by type */
	size_t type_count;
	const struct profile_process *processes; /* also those that the filter left out, as with threads */
	size_t process_count;
	const struct profile_thread *threads;
	size_t thread_count;
	const struct profile_mapping *mappings;
	size_t mapping_count;
	const struct profile_location *locations;
	size_t location_count;
	const struct profile_stack *stacks;
	size_t stack_count;
	const struct profile_count *counts; /* in the order of first sight */
	size_t count_count;
	struct time_range recorded; /* by all the inputs together; relative times count from its start */
	uint64_t first_ns;          /* of the samples */
	uint64_t last_ns;
	uint64_t lost_samples;
	bool is_strict;           /* names on snapshot evidence are withheld */
	const char *const *notes; /* what the recordings say they left out */
	size_t note_count;

	/* Visits the samples in time order. NULL unless they were kept. */
	struct symv_error *(*replay)(const struct profile *profile, profile_sample_visitor *visit, void *context);
};

static inline const struct profile_process *profile_process_of(const struct profile *profile, uint32_t thread)
{
	return &profile->processes[profile->threads[thread].process];
}

/*
 * The frame whose own time a count is: the innermost, but for a wait the program's call, since every wait ends in
 * the scheduler. The stack must have a frame.
 */
static inline uint32_t profile_own_depth(const struct profile *profile, const struct profile_count *count)
{
	const struct profile_stack *stack = &profile->stacks[count->stack];
	uint32_t depth = 0;
	while (profile->types[count->type].unit == UNIT_WAIT_TIME && depth < stack->depth &&
	       frame_kind_is_kernel(profile->locations[stack->locations[depth]].kind))
		depth++;
	return depth < stack->depth ? depth : 0;
}
