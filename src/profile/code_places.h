/* Shows the unwinder a capture's processes: for each address, the tables of the very file that was mapped there. */
#pragma once

#include "base/containers/map.h"
#include "resolve/capture.h"
#include "stack/unwind.h"

/* Thread-safe. All zeros, but for the capture, is a valid start. */
struct code_places {
	const struct symv_capture *capture;
	pthread_mutex_t lock; /* guards the rest */
	struct map by_object;
	ARRAY(struct object_tables *) opened;
	struct symv_error *failure; /* the first that should end the job */
};

void code_places_release(struct code_places *places);

struct sampled_process {
	struct process_view view;
	struct code_places *places;
};

/* The process of the sample, at its time. */
struct sampled_process code_places_process(struct code_places *places, const struct sample_head *head);
