/*
 * One recording or snapshot, from opening its events to the capture's end marker.
 *
 * sources/ drains the kernel's rings. processes/ turns their records into mappings, whose files files/ identifies and
 * copies. recorder.c merges those with the samples by time, and output/ writes the result. workload.h runs the command.
 */
#pragma once

#include "record/output/outbox.h"
#include "record/sources/plan.h"

#define DEFAULT_CAPTURE_PATH "capture.symv"
#define DEFAULT_STACK_BYTES 16384

struct recorder_options {
	const char *path;
	struct record_target target;
	const char *command; /* for people; may be NULL */
	bool is_snapshot;
	bool has_samples;
	struct sampling_request sampling;
	uint32_t stack_bytes; /* zero to follow frame pointers, as on a machine that cannot be unwound */
	bool thin;
	bool copy_kernel_code;
};

struct recorder;

/*
 * Takes the prepared destination. A failure leaves an earlier file there as it was. What the options point to must
 * outlive the recorder.
 */
must_check struct symv_error *recorder_start(const struct recorder_options *options, struct destination *destination,
					     struct recorder **ret);
/* Removes the capture, and puts the earlier file back. */
void recorder_undo(struct recorder *recorder);
/* Without recorder_finish(), leaves a cut capture. */
void recorder_destroy(struct recorder *recorder);
DEFINE_SCOPED(struct recorder, recorder_destroy)
#define auto_recorder scoped(recorder_destroy_scoped)

/* Records for a moment: until `wake` is readable, or that time at the latest. */
must_check struct symv_error *recorder_step(struct recorder *recorder, int wake, uint64_t until_ns);
/* Whether all the processes that were named have exited. */
bool recorder_has_lost_its_targets(const struct recorder *recorder);
/* Says how much CPU time the command and the descendants that it waited for have used, now that it has ended. */
void recorder_set_command_time(struct recorder *recorder, uint64_t cpu_ns);
must_check struct symv_error *recorder_finish(struct recorder *recorder);

/*
 * The next capture of a series starts early, and reads the processes and the kernel while this one still takes the
 * samples. Call recorder_follow() after each step, until the hand-over succeeds. From then on the next one is stepped,
 * and any thread may finish this one.
 */
must_check struct symv_error *recorder_start_next(struct recorder *recorder, struct destination *destination,
						  struct recorder **ret);
must_check struct symv_error *recorder_follow(struct recorder *next, const struct recorder *recorder);
/* False while the next one is not ready, or the samples have not reached that time. */
bool recorder_hand_over(struct recorder *recorder, struct recorder *next, uint64_t due_ns);
/* Call it once that has given true. */
must_check struct symv_error *recorder_take_over(struct recorder *next, const struct recorder *recorder);

struct recorder_summary {
	const struct capture_tally *tally;
	const char *destination;
	uint64_t size;
	uint64_t duration_ns; /* zero for a snapshot */
	const struct sample_type *types;
	size_t type_count;
};

/* After recorder_finish(). It lasts as long as the recorder. */
struct recorder_summary recorder_summary(const struct recorder *recorder);
