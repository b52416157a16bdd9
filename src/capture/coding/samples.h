/*
 * Samples, as a capture's members hold them. Each member stands alone. It numbers its threads, and its frames as a
 * tree from the root, so that a sample is two numbers and two differences.
 */
#pragma once

#include "base/containers/array.h"
#include "base/containers/intern.h"
#include "base/io/buffer.h"
#include "model/sample.h"

/* All zeros is an empty member. Running out of memory marks `out` as failed. */
struct sample_encoder {
	struct buffer out;
	struct intern_table contexts;
	struct intern_table frames;
	ARRAY(uint32_t) last_stack; /* its indexes in `frames`, from the root */
	struct buffer scratch;
	uint64_t time_ns;
	uint64_t period;
};

/* Also starts the next member. */
void sample_encoder_release(struct sample_encoder *encoder);
void sample_encoder_add(struct sample_encoder *encoder, const struct sample *sample);

/* Leaves out the samples that are later than `until_ns`. Damage ends the member, and sets `*ret_damaged`. */
must_check struct symv_error *samples_decode(struct span member, size_t type_count, uint64_t until_ns,
					     struct sample_sink *sink, bool *ret_damaged);
