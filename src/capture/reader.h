/* A capture as an input. */
#pragma once

#include "capture/container/archive.h"
#include "input/input.h"

must_check struct symv_error *capture_input_open(struct blob *file, const char *name, struct notices *notices,
						 struct input **ret);

/* These need an input whose format is RECORDING_CAPTURE. */

const struct archive *capture_input_archive(const struct input *input);
/* The size of a content that read_events gave, without loading it; zero if there is none. */
uint64_t capture_input_content_size(const struct input *input, object_id object, enum content_kind kind);
