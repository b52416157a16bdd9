/* What a recording holds, and what it lacks: the facts behind `info` and `check`. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "input/input.h"

struct inspected_object {
	object_id id;
	struct object_info info; /* without its segments */
	bool has_contents;
	uint64_t stored_size; /* before compression */
};

struct inspection {
	struct input *input;
	ARRAY(struct inspected_object) objects; /* in the order of first sight */
	ARRAY(struct event) gaps;
	ARRAY(const char *) notes;
	ARRAY(const char *) damage; /* each names the file */
	uint64_t *sample_counts;    /* by the recording's sample types */
	uint64_t truncated_stacks;
	uint64_t mapping_count;
	uint64_t kernel_mapping_count;
	struct map processes;

	struct event_sink events;
	struct sample_sink samples;
	struct map object_indexes;
	struct arena arena;
};

/* `verify` also tests every checksum of a capture. `ret` starts zeroed, and is released even after a failure. */
must_check struct symv_error *inspect_recording(const char *path, bool verify, struct notices *notices,
						struct inspection *ret);
void inspection_release(struct inspection *inspection);

/* Whether the recording wanted this object or its contents, and did not get them. */
bool inspected_object_is_missed(const struct inspected_object *object);
/* Whether anything is damaged, lost or missed. */
bool inspection_has_problems(const struct inspection *inspection);
