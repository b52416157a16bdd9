/* The table of a shrunk capture: for each of its frames' numbers, the answer that the original gave. */
#pragma once

#include "base/containers/intern.h"
#include "base/io/buffer.h"
#include "model/profile.h"

/* All zeros is an empty table. Running out of memory marks `out` as failed. */
struct names_encoder {
	struct buffer out;
	struct intern_table strings;
	struct intern_table places;
	struct buffer scratch;
};

void names_encoder_release(struct names_encoder *encoder);
/* Gives the number of the location, whose names must be the linker's. It keeps no address. */
uint32_t names_encoder_add(struct names_encoder *encoder, const struct profile_location *location);

typedef ARRAY(struct profile_location) named_places;

/* The places point into the bytes and the arena. Damage ends the table, and sets `*ret_damaged`. */
must_check struct symv_error *names_decode(struct span bytes, struct arena *arena, named_places *ret,
					   bool *ret_damaged);
