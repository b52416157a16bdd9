/*
 * Keeps located samples until their names are known. Past a megabyte they go to a scratch file, so that memory follows
 * distinct stacks and not samples. Only this process reads it, so the records are plain structs.
 */
#pragma once

#include "base/io/buffer.h"
#include "model/profile.h"

/* Where a location's name belongs in a sample's text. */
struct text_place {
	uint32_t location;
	uint32_t position;
	uint32_t flags; /* enum text_address_flags */
};

/* All zeros is an empty spool. */
struct sample_spool {
	struct buffer recent;
	uint64_t spilled_size;
	int fd; /* once something has spilled */
};

void sample_spool_release(struct sample_spool *spool);
/* The sample's text is copied. */
must_check struct symv_error *sample_spool_add(struct sample_spool *spool, const struct profile_sample *sample,
					       const struct text_place *places, uint32_t place_count);
/* Visits the samples of several spools, merged by time, with the locations' names in their texts. */
must_check struct symv_error *sample_spool_replay(const struct sample_spool *spools, size_t count,
						  const struct profile_location *locations,
						  profile_sample_visitor *visit, void *context);
