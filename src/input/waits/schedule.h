/* What another tool's recording says of the scheduler, and the waits that this proves. */
#pragma once

#include "input/trace/formats.h"
#include "model/sample.h"

/* The fields of a tracepoint that matter here. */
struct scheduler_fields {
	const struct trace_format *format;
	struct trace_field flags;
	struct trace_field stopped;
	struct trace_field state;
	struct trace_field started; /* the thread that runs next, or that is woken */
};

/* All zeros is empty. */
struct schedule {
	ARRAY(struct schedule_entry) entries;
	ARRAY(struct scheduler_fields) known;
	uint64_t end_ns; /* of the recording */
	bool big_endian;
	bool has_switch_records; /* which end waits in place of the next sched_switch, since they come for every one */
	bool misses_cpus;        /* a thread may then have run unseen between two sched_switch events */
};

void schedule_release(struct schedule *schedule);
/* These take their entries in any order. The first ignores other tracepoints, and borrows `comm`, which may be NULL. */
must_check struct symv_error *schedule_add_event(struct schedule *schedule, const struct sample_head *head,
						 const char *comm, const struct trace_format *format,
						 struct span record);
must_check struct symv_error *schedule_add_switch_in(struct schedule *schedule, uint64_t time_ns, uint32_t tid);
must_check struct symv_error *schedule_add_loss(struct schedule *schedule, uint64_t start_ns, uint64_t end_ns);

/* It began with the sched_switch at that time and CPU. */
struct proven_wait {
	uint64_t start_ns;
	uint64_t length_ns; /* zero if nothing proves its end */
	uint32_t cpu;
	uint32_t thread; /* as the schedule knows it */
	struct sample_wait wait;
};

typedef ARRAY(struct proven_wait) proven_waits;

/* In the order of their starts. */
must_check struct symv_error *schedule_prove_waits(struct schedule *schedule, proven_waits *ret);
