/*
 * Samples, as a capture's members hold them. Each member stands alone. It numbers its threads, and its frames as a
 * tree from the root, so that a sample is two numbers and two differences.
 */
#pragma once

#include "base/containers/array.h"
#include "base/containers/intern.h"
#include "base/io/buffer.h"
#include "model/sample.h"
#include "model/source_function.h"

/* Indexes of frames, from the root. */
struct stored_stack {
	uint32_t *items;
	size_t count;
	size_t capacity;
};

/* All zeros is an empty member. Running out of memory marks `out` as failed. */
struct sample_encoder {
	struct buffer out;
	struct intern_table contexts;
	struct intern_table frames;
	struct intern_table functions;
	struct stored_stack last_native;
	struct stored_stack last_mixed; /* with its interpreted frames */
	ARRAY(uint64_t) values;         /* of one sample's frames, as they are stored */
	struct buffer scratch;
	uint64_t time_ns;
	uint64_t period;
};

/* Also starts the next member. */
void sample_encoder_release(struct sample_encoder *encoder);
void sample_encoder_add(struct sample_encoder *encoder, const struct sample *sample);

/*
 * Leaves out the samples that are later than `until_ns`. Damage ends the member, and sets `*ret_damaged`. Interpreted
 * frames point into `functions`.
 */
must_check struct symv_error *samples_decode(struct span member, size_t type_count, uint64_t until_ns,
					     struct source_functions *functions, struct sample_sink *sink,
					     bool *ret_damaged);
