/* Encoding one unit for an index. It needs nothing from other units, so they are encoded in parallel. */
#pragma once

#include "base/containers/array.h"
#include "base/containers/map.h"
#include "base/containers/sort.h"
#include "base/io/buffer.h"
#include "dwarf/instalment.h"

struct encoded_unit {
	struct span bytes;          /* its scopes, then its blocks */
	const char *const *strings; /* by number, from one */
	size_t string_count;
	const struct keyed *blocks; /* each one's address, and its offset in `bytes` */
	size_t block_count;
	size_t number; /* in the file */
};

/* One thread's memory. All zeros is ready. */
struct unit_encoder {
	struct arena arena; /* holds the encoded units */
	struct buffer bytes;
	struct map string_numbers;
	ARRAY(const char *) strings;
	ARRAY(uint32_t) scope_offsets;
	ARRAY(struct keyed) blocks;
	bool failed;
};

void unit_encoder_release(struct unit_encoder *encoder);
must_check struct symv_error *unit_encode(struct unit_encoder *encoder, const struct dwarf_whole_unit *unit,
					  struct encoded_unit *ret);
