/* A recording in a file: a capture, a perf.data or a trace.dat, told apart by content. */
#pragma once

#include "base/notices.h"
#include "model/recording.h"
#include "model/sample.h"

struct input;

struct input_ops {
	/* Everything but samples. Called once, first. Damage ends the read early and is noted in `recording`. */
	struct symv_error *(*read_events)(struct input *input, struct event_sink *sink);
	/* In time order. */
	struct symv_error *(*read_samples)(struct input *input, struct sample_sink *sink);
	void (*destroy)(struct input *input);
};

struct input {
	const struct input_ops *ops;
	struct recording recording; /* complete after read_events, though read_samples can find more damage */
};

/* "-" is standard input. A stream is first copied to a scratch file, since it is read twice. */
must_check struct symv_error *input_open(const char *path, enum blob_access access, struct notices *notices,
					 struct input **ret);

static inline void input_destroy(struct input *input)
{
	if (input)
		input->ops->destroy(input);
}
DEFINE_SCOPED(struct input, input_destroy)
#define auto_input scoped(input_destroy_scoped)
